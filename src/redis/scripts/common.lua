-- What both scripts start with. KEYS[i] is a limit, and its figures arrive as packed doubles (see
-- member.rs). A double is exact only to 2^53, so nanoseconds are pairs: seconds, and nanoseconds.
local BUCKET, WINDOW, SLOTS, BREAKER, BUDGET = 1, 2, 3, 4, 5
local PAUSED, HOUR = 16383, 3600000
local call, floor = redis.call, math.floor

local time = redis.call('TIME')
local sec, ns = time[1] + 0, time[2] * 1000
local ms = sec * 1000 + floor(ns / 1e6)

local function add(ah, al, bh, bl)
  local high, low = ah + bh, al + bl
  if low >= 1e9 then return high + 1, low - 1e9 elseif low < 0 then return high - 1, low + 1e9 end
  return high, low
end

local function less(ah, al, bh, bl)
  return ah < bh or (ah == bh and al < bl)
end

-- Every state is read before anything is written, so a damaged one fails the call whole.
local stored = call('MGET', unpack(KEYS))
local function state(i)
  if not stored[i] then return 0, 0, 0 end
  local a, b, c = string.match(stored[i], '^(%d+) (%d+) (%d+)$')
  if not a then error('catraca: ' .. KEYS[i] .. ' does not hold a limit') end
  return a + 0, b + 0, c + 0
end

local function save(key, kind, a, b, c)
  local value, expiry = string.format('%d %d %d', a, b, c), a
  if kind == BUDGET then return call('SET', key, value) end
  if kind == BUCKET then
    expiry = a * 1000 + floor(b / 1e6)
  elseif kind == BREAKER then
    -- The tag outlives its pause, to know late outcomes by. A streak outlives any likely silence.
    if b == 0 and c == 0 then return call('DEL', key) end
    expiry = math.max(a, ms) + ((c == 0 or c == PAUSED) and HOUR or 31 * 24 * HOUR)
  end
  call('SET', key, value, 'PXAT', string.format('%d', expiry + 1))
end

local function outlive(key, lease)
  if call('PTTL', key) < lease then call('PEXPIRE', key, lease) end
end

