#include <ratekit/http/beast.hpp>

#include <boost/asio/io_context.hpp>
#include <boost/asio/use_future.hpp>
#include <boost/beast/http/parser.hpp>

#include "support/host_checks.hpp"

namespace beast_host_test {

TEST_CASE("Beast tells rules the host, and lets only plain paths out") {
  const bool isAsync = GENERATE(false, true);
  const http::Middleware limits = hostRules();
  checkHostsAndWaysOut([&](const std::string& target, const std::string& headers) {
    boost::beast::http::request_parser<boost::beast::http::string_body> parser;
    boost::system::error_code error;
    parser.put(boost::asio::buffer("GET " + target + " HTTP/1.1\r\n" + headers + "\r\n"), error);
    REQUIRE(parser.is_header_done());
    boost::asio::io_context io;
    boost::asio::ip::tcp::socket socket{io};
    if (!isAsync) return http::admit(limits, parser.get(), socket).allowed;
    auto verdict = http::asyncAdmit(limits, parser.release(), socket, boost::asio::use_future);
    io.run();
    return verdict.get().allowed;
  });
}

}  // namespace beast_host_test
