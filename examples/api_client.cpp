// Calls an API from four threads as fast as it allows, without being told its limit:
//
//   ratekit_api_server --port 8080 --policy "10/s capacity=20" &
//   ratekit_api_client http://127.0.0.1:8080 50

#include <httplib.h>

#include <atomic>
#include <cstdlib>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include <ratekit/http/pacer.hpp>

using namespace ratekit;

namespace {

/// The status of one paced GET, or 0 if no answer came.
int get(httplib::Client& client, http::Pacer& pacer) {
  http::Pacer::Call call = pacer.start();
  const httplib::Result response = client.Get("/");
  if (!response) return 0;  // the unfinished call frees its place

  std::vector<http::HeaderView> headers;
  for (const auto& [name, value] : response->headers) headers.push_back({name, value});
  call.finish(response->status, headers);
  return response->status;
}

/// nginx's `limit_req` refuses with 503.
bool isRefusal(int status) { return status == 429 || status == 503; }

}  // namespace

int main(int argc, char** argv) {
  const int calls = argc == 3 ? std::atoi(argv[2]) : 0;
  if (calls < 1 || !std::string{argv[1]}.starts_with("http://")) {
    std::cerr << "usage: ratekit_api_client http://HOST:PORT CALLS\n";
    return 2;
  }

  http::Pacer pacer;
  std::atomic<int> left = calls;
  std::atomic<int> served = 0;
  std::atomic<int> retried = 0;
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread{[&] {
      httplib::Client client{argv[1]};
      while (left-- > 0) {
        int status = get(client, pacer);
        // The pacer does the backing off, so a retry needs no sleep of its own.
        for (int retries = 0; isRefusal(status) && retries < 10; ++retries, ++retried) status = get(client, pacer);
        if (status == 200) ++served;
      }
    }};
  }
  for (std::thread& thread : threads) thread.join();

  std::cout << served << " served, " << retried << " retried, " << calls - served << " failed\n";
  return served == calls ? 0 : 1;
}
