#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include <ratekit/detail/http/headers.hpp>
#include <ratekit/http/counts.hpp>

namespace ratekit::http::detail {

/// Exact, and the same in every locale.
inline std::string inSeconds(std::chrono::nanoseconds time) {
  std::string text =
      std::to_string(time.count() / oneSecond) + '.' + std::to_string(oneSecond + time.count() % oneSecond).substr(1);
  text.resize(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

/// Writes counts in Prometheus's text format, version 0.0.4.
class PrometheusPage {
 public:
  static std::string of(std::span<const RuleCounts> rules) {
    PrometheusPage page{rules};
    page.family("ratekit_requests_total", "counter", "Requests by what each rule made of them.",
                [&](const RuleCounts& rule) {
                  page.sample(R"(,outcome="admitted")", rule.admitted);
                  page.sample(R"(,outcome="refused")", rule.refused);
                  page.sample(R"(,outcome="shadow_refused")", rule.shadowRefused);
                  page.sample(R"(,outcome="store_down")", rule.storeDown);
                });
    page.family("ratekit_bans_total", "counter", "Bans that this process has started.",
                [&](const RuleCounts& rule) { page.sample("", rule.bans); });
    page.family("ratekit_keys", "gauge", "Keys held in memory.", [&](const RuleCounts& rule) {
      if (rule.keys) page.sample("", rule.keys->held);
    });
    page.family("ratekit_evictions_total", "counter", "Keys forgotten while in use, to make room.",
                [&](const RuleCounts& rule) {
                  if (rule.keys) page.sample("", rule.keys->evictions);
                });
    page.family("ratekit_permits_in_flight", "gauge", "Places that requests in this process hold.",
                [&](const RuleCounts& rule) {
                  if (rule.inFlight) page.sample("", *rule.inFlight);
                });
    page.family("ratekit_store_failures_total", "counter", "Calls to Redis that failed.", [&](const RuleCounts& rule) {
      if (rule.store) page.sample("", rule.store->failures);
    });
    page.family("ratekit_store_latency_seconds", "histogram", "How long calls to Redis took.",
                [&](const RuleCounts& rule) {
                  if (rule.store) page.histogram(*rule.store);
                });
    return std::move(page.text_);
  }

 private:
  explicit PrometheusPage(std::span<const RuleCounts> rules) noexcept : rules_{rules} {}

  void family(std::string_view name, std::string_view type, std::string_view help,
              std::invocable<const RuleCounts&> auto addSamples) {
    name_ = name;
    text_.append("# HELP ").append(name).append(" ").append(help).append("\n");
    text_.append("# TYPE ").append(name).append(" ").append(type).append("\n");
    for (const RuleCounts& rule : rules_) {
      rule_ = quotedName(rule.name);  // on printable ASCII, a label is escaped as a header's string is
      addSamples(rule);
    }
  }

  void line(std::string_view suffix, std::string_view moreLabels, std::string_view value) {
    text_.append(name_).append(suffix).append("{rule=").append(rule_).append(moreLabels).append("} ");
    text_.append(value).append("\n");
  }

  void sample(std::string_view moreLabels, std::integral auto value) { line("", moreLabels, std::to_string(value)); }

  void histogram(const CallCounts& calls) {
    for (std::size_t i = 0; i < calls.within.size(); ++i) {
      line("_bucket", ",le=\"" + inSeconds(CallCounts::bounds[i]) + '"', std::to_string(calls.within[i]));
    }
    line("_bucket", R"(,le="+Inf")", std::to_string(calls.calls));
    line("_sum", "", inSeconds(calls.totalTime));
    line("_count", "", std::to_string(calls.calls));
  }

  std::span<const RuleCounts> rules_;
  std::string text_;
  std::string_view name_;  // of the family that is being written
  std::string rule_;       // the label of the rule that is
};

}  // namespace ratekit::http::detail
