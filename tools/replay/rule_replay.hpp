#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <ratekit/clock/manual_clock.hpp>
#include <ratekit/http/middleware.hpp>

#include "http_traffic.hpp"
#include "outcome.hpp"
#include "progress.hpp"
#include "rule_notes.hpp"

namespace replay {

/// Sends a log through the middleware that a server would run, on a simulated clock.
class RuleReplay {
 public:
  static Results run(const HttpTraffic& traffic, std::vector<FileRule> rules, ratekit::http::Options options) {
    RuleReplay replay{traffic, std::move(rules), options.dryRun};
    options.clock = replay.clock_;
    options.headers = ratekit::http::Dialect::None;
    options.onRule = [&replay](const ratekit::http::Event& event) { replay.hear(event); };
    const std::vector<ratekit::http::Rule> plainRules(replay.rules_.begin(), replay.rules_.end());
    const ratekit::http::Middleware middleware{plainRules, std::move(options)};
    Progress progress{"replaying"};
    for (const HttpTraffic::Request& request : traffic.requests()) {
      traffic.prefetchAfter(request);
      replay.send(request, middleware);
      progress.tick();
    }
    replay.unanswered_.clear();
    return replay.results();
  }

 private:
  /// What one rule said of the current request.
  struct Answer {
    std::size_t rule;
    bool allowed;
    bool startsBan;
  };

  struct Unanswered {
    ratekit::http::Verdict verdict;
    std::optional<int> status;
  };

  RuleReplay(const HttpTraffic& traffic, std::vector<FileRule> rules, bool dryRun)
      : traffic_{traffic},
        rules_{std::move(rules)},
        dryRun_{dryRun},
        recorders_(rules_.size(), Recorder{traffic.period(), traffic.clients()}) {
    for (FileRule& rule : rules_) {
      ruleNames_.idOf(rule.name);
      gaps_.emplace_back(rule);
      if (!hasPath(rule) && !hasHost(rule)) continue;
      // The middleware would take a missing path for "/", and a missing host for any.
      rule.exempt = [needsPath = hasPath(rule), needsHost = hasHost(rule)](const ratekit::http::Request& request) {
        return (needsPath && request.path.empty()) || (needsHost && request.header("Host").empty());
      };
    }
  }

  void hear(const ratekit::http::Event& event) {
    const std::size_t rule = ruleNames_.idOf(event.rule);
    answers_.push_back({rule, event.decision.allowed, event.banned});
    gaps_[rule].countCredentials(event.request);
  }

  void send(const HttpTraffic::Request& request, const ratekit::http::Middleware& middleware) {
    finishUntil(request.time);
    setClock(request.time);
    answers_.clear();
    ratekit::http::Verdict verdict = middleware.check(traffic_.asSent(request));
    if (!verdict) ++refused_;

    // Not from the verdict, which under dry-run always allows.
    const bool isStopped = std::any_of(answers_.begin(), answers_.end(), [&](const Answer& answer) {
      return !answer.allowed && !rules_[answer.rule].shadow;
    });
    bool mustFinish = false;
    for (const auto& [rule, allowed, startsBan] : answers_) {
      const Fate fate = !allowed ? Fate::Refused : isStopped ? Fate::RefusedByOthers : Fate::Admitted;
      recorders_[rule].record(request.time, traffic_.clientOf(request), fate);
      if (startsBan) recorders_[rule].recordBan(request.time, traffic_.clientOf(request));
      if (!request.status && fate == Fate::Admitted) ++gaps_[rule].withoutStatus;
      if (!request.duration) ++gaps_[rule].withoutDuration;
      mustFinish = mustFinish || limitsInFlight(rules_[rule]) || !rules_[rule].countStatus.empty();
    }
    if (!mustFinish || !verdict) return;
    const Time end = request.time + std::chrono::ceil<Duration>(verdict.delay) + request.duration.value_or(Duration{});
    unanswered_.emplace(end, Unanswered{std::move(verdict), request.status});
  }

  /// A verdict that ends unfinished keeps its charge, and frees its places.
  void finishUntil(Time time) {
    for (; !unanswered_.empty() && unanswered_.begin()->first <= time; unanswered_.erase(unanswered_.begin())) {
      const auto& [end, request] = *unanswered_.begin();
      setClock(end);
      if (request.status) request.verdict.finish(*request.status);
    }
  }

  void setClock(Time time) const {
    if (clock_.now().time_since_epoch() != time.time_since_epoch()) clock_.set(time.time_since_epoch());
  }

  [[nodiscard]] Results results() const {
    Results results{traffic_.requests().size(), traffic_.clients().size(), traffic_.period()};
    results.refusedByRules = refused_;
    std::vector<std::vector<std::string>> notes = notesOn(rules_, dryRun_, gaps_, traffic_);
    for (std::size_t i = 0; i < rules_.size(); ++i) {
      Outcome& outcome = results.outcomes.emplace_back(recorders_[i].outcome(rules_[i].name));
      outcome.shadow = rules_[i].shadow || dryRun_;
      outcome.canBan = rules_[i].ban && !outcome.shadow;
      outcome.notes = std::move(notes[i]);
    }
    return results;
  }

  const HttpTraffic& traffic_;
  std::vector<FileRule> rules_;
  bool dryRun_;
  Names ruleNames_;  // numbered as the rules, their recorders and their gaps are
  std::vector<Recorder> recorders_;
  std::vector<Gaps> gaps_;
  ratekit::ManualClock clock_;
  std::multimap<Time, Unanswered> unanswered_;  // by the time of the answer
  std::int64_t refused_ = 0;
  std::vector<Answer> answers_;
};

}  // namespace replay
