-- Arguments: what to send (new, replay or a path to read), the Authorization header, a name.
local count, threads = 0, {}

function setup(thread) table.insert(threads, thread) end

function init(arguments)
  kind, name = arguments[1], arguments[3]
  wrk.headers["Authorization"] = arguments[2]
  wrk.headers["Content-Type"] = "application/json"
  refused, refused_without_advice = 0, 0
end

function request()
  if kind ~= "new" and kind ~= "replay" then return wrk.format("GET", kind) end
  count = count + 1
  -- Scattered, as merchants' own keys and customer ids are.
  local id = kind == "new" and string.format("%08x-%s", count * 2654435761 % 4294967296, name) or name
  wrk.headers["Idempotency-Key"] = id
  local body = '{"amount":1000,"currency":"USD","customer_id":"' .. id .. '"}'
  return wrk.format("POST", "/payments", nil, body)
end

function response(status, headers)
  if status == 503 then
    refused = refused + 1
    if not headers["retry-after"] then refused_without_advice = refused_without_advice + 1 end
  end
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format(
    '\n{"answered":%d,"seconds":%f,"refused":%d,"failed":%d,"median_ms":%f,"p99_ms":%f}\n',
    summary.requests, summary.duration / 1e6, threads[1]:get("refused"),
    errors.status - threads[1]:get("refused") + threads[1]:get("refused_without_advice")
      + errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
