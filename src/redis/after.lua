
-- What a script ends with. ARGV[1] is the operation. KEYS[i] is a limit, whose kind and figures are ARGV[2i] and
-- ARGV[2i + 1]. A receipt may come last. The reply is packed doubles: whether it charged, the second and the
-- nanosecond, and each limit's state as the call left it. In place of a past is the count of its segments, and
-- then those.
local operation, receipt = ARGV[1], ARGV[2 * #KEYS + 2]

local function parse(key, text)
  if not text then return 0, 0, 0 end
  local first, second, third = string.match(text, '^(%d+) (%d+) (%d+)$')
  if not first then error('catraca: ' .. key .. ' does not hold a limit') end
  return first + 0, second + 0, third + 0
end

local function save(rule, key, figures, first, second, third)
  if rule.write then return rule.write(key, figures, operation, first, second, third) end
  local text, expiry = string.format('%d %d %d', first, second, third), rule.expiry(first, second, third, figures)
  if not expiry then
    call('SET', key, text)
  elseif expiry < now_ms then
    call('DEL', key)
  else
    call('SET', key, text, 'PXAT', string.format('%d', expiry + 1))
  end
end

-- Every state is read and judged before anything is written, so a damaged one fails the call whole.
local texts, limits, latest, passes, part = call('MGET', unpack(KEYS)), {}, {}, true
for i, key in ipairs(KEYS) do
  local kind, figures = ARGV[2 * i], ARGV[2 * i + 1]
  local rule = rules[kind] or rules[string.sub(kind, 1, -1 - #'.part')]
  local stored = rule.load and {rule.load(key, texts[i])} or {parse(key, texts[i])}
  -- A limit that is named twice is charged on top of its first naming.
  local before, after = latest[key] or stored
  if operation == 'take' then
    after = {rule.charge(figures, before[1], before[2], before[3])}
    passes = passes and after[1] ~= nil
  elseif receipt and rule[operation] then
    after = {rule[operation](figures, receipt, before[1], before[2], before[3], key)}
  elseif rule[operation] then
    after = {rule[operation](figures, before[1], before[2], before[3])}
  end
  if not after or not after[1] then after = before end
  -- A part comes just before its whole.
  if part and passes and (operation == 'take' or operation == 'owe') then
    rule.follow(struct.unpack('<d', figures), part, after)
  end
  part = rule.follow and not rules[kind] and after
  limits[i], latest[key] = {rule = rule, stored = stored, before = before, after = after}, after
end

local reply = {struct.pack('<ddd', (passes and operation == 'take') and 1 or 0, now_sec, now_ns)}
for i, limit in ipairs(limits) do
  local before, state = limit.before, passes and limit.after or limit.stored
  if passes and (state[1] ~= before[1] or state[2] ~= before[2] or state[3] ~= before[3]) then
    save(limit.rule, KEYS[i], ARGV[2 * i + 1], state[1], state[2], state[3])
  end
  local past = type(state[3]) == 'string' and state[3]
  reply[i + 1] = struct.pack('<ddd', state[1], state[2], past and #past / 16 or state[3]) .. (past or '')
end
return table.concat(reply)
