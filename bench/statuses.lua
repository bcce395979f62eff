-- For wrk: counts responses by status, and ends with one line of JSON.

local threads = {}
statuses = {}

function setup(thread) threads[#threads + 1] = thread end

function response(status) statuses[status] = (statuses[status] or 0) + 1 end

function done(summary, latency)
  local counts = {}
  for status, count in pairs(threads[1]:get('statuses')) do
    counts[#counts + 1] = string.format('"%d":%d', status, count)
  end
  local errors = summary.errors
  print(string.format('{"statuses":{%s},"per_second":%f,"p50_ms":%f,"p99_ms":%f,"socket_errors":%d}',
                      table.concat(counts, ','), summary.requests / summary.duration * 1e6,
                      latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
                      errors.connect + errors.read + errors.write + errors.timeout))
end
