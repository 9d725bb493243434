-- For wrk with one thread: posts as the account that the argument names, and counts each status.
counts = {}
local only

function setup(thread) only = thread end

function init(args)
  wrk.method, wrk.headers["Authorization"] = "POST", "Bearer " .. args[1] .. ".key"
end

function response(status)
  local name = tostring(status)
  counts[name] = (counts[name] or 0) + 1
end

function done()
  for status, count in pairs(only:get("counts")) do io.write(count, " of ", status, "; ") end
  io.write("\n")
end
