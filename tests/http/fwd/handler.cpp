#include "handler.hpp"

#include <type_traits>
#include <vector>

using ratekit::http::Middleware;
using ratekit::http::Verdict;

static_assert(std::is_aggregate_v<Verdict>);

Verdict handler::check(const Middleware& middleware) { return middleware.check({}); }

Verdict handler::admitByCopy(const Middleware& middleware) {
  const std::vector<Middleware> copies{middleware};
  return copies.front().admit({});
}

void handler::finish(const Verdict& verdict, int status) { verdict.finish(status); }
bool handler::settle(const Verdict& verdict, std::string_view rule, int cost) { return verdict.settle(rule, cost); }
bool handler::isSettled(const Verdict& verdict, std::string_view rule) { return verdict.isSettled(rule); }
