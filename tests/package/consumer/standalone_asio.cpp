#include <asio/io_context.hpp>
#include <system_error>

#include <ratekit/standalone_asio.hpp>

#ifdef BOOST_ASIO_VERSION
#error "standalone Asio must not need Boost's"
#endif

int main() {
  ratekit::TokenBucket bucket{1};
  asio::io_context io;
  bool admitted = false;
  ratekit::asyncWait(io.get_executor(), bucket, 1, [&](std::error_code error) { admitted = !error; });
  io.run();
  return admitted && bucket.tokens() == 0 ? 0 : 1;
}
