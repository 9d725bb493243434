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

-- (sum + x * times) mod m, by doubling.
local function add_times(sh, sl, xh, xl, times, mh, ml)
  while times > 0 do
    if times % 2 == 1 then
      sh, sl = add(sh, sl, xh, xl)
      if not less(sh, sl, mh, ml) then sh, sl = add(sh, sl, -mh, -ml) end
    end
    xh, xl = add(xh, xl, xh, xl)
    if not less(xh, xl, mh, ml) then xh, xl = add(xh, xl, -mh, -ml) end
    times = floor(times / 2)
  end
  return sh, sl
end

-- How far a time is from having the most rounded off it by the bucket's grid (see grid.rs), and the part of
-- a nanosecond that the charge's span lost to rounding. Both are in `count`ths of a nanosecond.
local function on_grid(th, tl, figures, at)
  local rh, rl, nh, nl, ph, pl, ah, al, gh, gl = struct.unpack('<dddddddddd', figures, at)
  local h, l = add(nh, nl, 0, -1)
  h, l = add_times(h, l, nh, nl, tl, ph, pl)
  h, l = add_times(h, l, ah, al, th, ph, pl)
  local mh, ml = add_times(0, 0, gh, gl, h, nh, nl)
  mh, ml = add_times(mh, ml, 0, 1, l, nh, nl)
  return mh, ml, rh, rl, nh, nl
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

