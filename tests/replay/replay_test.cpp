#include <nlohmann/json.hpp>

#include "../../examples/replay/log_line.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"

namespace {

const std::string tool = RATEKIT_REPLAY " ";

// Out of order. In UTC, the one IPv6 client comes at 10:00:00, 10:00:30 and 10:01:00.
const std::string sample =
    "\xEF\xBB\xBF"
    "2001:db8::1 - - [17/May/2015:10:01:00 +0000] \"GET /a?x=1 HTTP/1.1\" 200 1\r\n"
    "\r\n"
    "2001:DB8:0::1 - - [17/MAY/2015:15:30:00 +0530] \"GET /a HTTP/1.1\" 200 1 \"-\" \"agent [x] \\\"y\\\"\"\n"
    "not a log line\r"
    "2001:db8::1  -  jo [x] doe [17/May/2015:02:00:30 -0800] \"POST /b HTTP/1.1\" 200 1\n"
    "example.org:443 192.0.2.1 - \"\" [17/May/2015:10:00:30 +0000] \"-\" 400 0";

}  // namespace

TEST_CASE("the replay tool counts what each policy would have done") {
  const Scratch scratch;
  const auto [key, refused] = GENERATE(table<std::string, int>({{"ip", 1}, {"PATH", 0}, {"all", 2}}));
  const Finished run = shell(tool + "--policy 'sliding-log 1/min' --policy unlimited --json --key " + key + " - <" +
                             scratch.write("log", sample) + " 2>" + (scratch / "errors"));
  REQUIRE(run.status == 0);
  const auto report = nlohmann::json::parse(run.output);
  CHECK(report[0]["policy"] == "sliding-log 1/min");
  CHECK(report[0]["refused"] == refused);
  CHECK(report[0]["admitted"] == 4 - refused);
  CHECK(report[1]["admitted"] == 4);
  CHECK(report[1]["clients"] == 2);
  CHECK_THAT(scratch.read("errors"), mentions("1 unreadable line(s); the first is line 4: \"not a log line\""));
}

TEST_CASE("the replay tool names the clients refused most, and draws") {
  const Scratch scratch;
  const Finished run =
      shell(tool + "--policy 1/h --svg " + (scratch / "svg") + ' ' + scratch.write("log", sample) + " 2>&1");
  CHECK_THAT(run.output, mentions("clients affected  1\n  refused most      2001:db8::1: 2 of 3"));
  CHECK_THAT(scratch.read("svg"), mentions("token-bucket 1/h: 2 of 4 refused"));
  CHECK_THAT(scratch.read("svg"), mentions("Requests per s<"));
  CHECK_THAT(scratch.read("svg"), mentions("</svg>"));
}

TEST_CASE("the replay tool says why it cannot run") {
  const Scratch scratch;
  const std::string log = scratch.write("log", sample);
  const auto complaint = [](const std::string& arguments) {
    const Finished run = shell(tool + arguments + " 2>&1");
    return run.status > 0 ? run.output : "";
  };
  CHECK_THAT(complaint("--policy 1/s " + scratch.write("csv", "a,b\n")), mentions("no line is in Common or Combined"));
  CHECK_THAT(complaint("--policy 1/s " + scratch.write("blank", "\n\n")), mentions("empty"));
  CHECK_THAT(complaint("--policy 1/s " + scratch.write("gz", "\x1F\x8B\x08")), mentions("zcat"));
  CHECK_THAT(complaint("--policy 1/s " + (scratch / "none")), mentions("No such file"));
  CHECK_THAT(complaint("--policy 1/s " + (scratch / "")), mentions("Is a directory"));
  CHECK_THAT(complaint("--policy 1/M " + log), mentions("minute or month"));
  CHECK_THAT(complaint("--policy 1/s --svg " + (scratch / "none/svg ") + log), mentions("cannot write"));
  CHECK_THAT(complaint("--policy 1/s --svg " + log + ' ' + log), mentions("overwritten"));
  CHECK(scratch.read("log") == sample);
}

TEST_CASE("a time that does not exist makes a line unreadable") {
  const std::string time =
      GENERATE("30/Feb/2015:10:00:00 +0000", "17/Mai/2015:10:00:00 +0000", "17/May/2015:24:00:00 +0000",
               "257/May/2015:10:00:00 +0000", "17/May/9999:10:00:00 +0000", "17/May/2015:10:00:00",
               "17/May/2015:10:00:00 +0099", "");
  CHECK_FALSE(replay::parseLogLine("192.0.2.1 - - [" + time + "] \"GET / HTTP/1.1\" 200 1"));
}

TEST_CASE("a line that names no client is unreadable") {
  CHECK_FALSE(replay::parseLogLine(", - - [17/May/2015:10:05:03 +0000] \"GET /\""));
}
