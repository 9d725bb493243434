
-- What a script ends with. It runs steps in order, each on some of the KEYS and each all or nothing.
--
-- ARGV[2] is one list, packed in the format ARGV[1]. First comes each key's kind. Then each step is its operation, how
-- many limits it has, a receipt or nothing, and those limits. `try` is a `take` that goes ahead only if the last `take`
-- did, and `most` is one of as many units as there are.
--
-- A limit is its key's place in KEYS from 0; its figures; how many limits back this step last named that key, or 0; and
-- 1 if the limit just before it is its part.
--
-- The reply is packed doubles: how many come before the pasts, the second and the nanosecond, and for each step the
-- times that it charged its costs, and each limit's state as it left it. In place of a past is the count of its
-- segments, and those come last. If a step's Nth key holds something else than a limit, its reply is -N and states that
-- say nothing, and it has changed nothing.
local keys = KEYS
local list, texts, words = {unpacked(ARGV[1], ARGV[2])}, call('MGET', unpack(keys)), {}
local reply, pasts = {0, now_sec, now_ns, 0, 0, 0, 0}, ''

-- A word is a key's state as the steps so far have left it, its RULE, the FIGURES of its last change, and its FIRST
-- number as it was read.
local RULE, FIGURES, FIRST = 4, 5, 6

local function read_word(place)
  local rule, first, second, third = rules[list[place]]
  if rule.load then
    first, second, third = rule.load(keys[place], texts[place])
  else
    first, second, third = numbers_of(texts[place])
  end
  if not first then return end
  local word = {first, second, third, rule, false, first}
  words[place] = word
  return word
end

-- Works out the state of each limit from `list[from]` to `list[to]`, and puts them after `reply[out]`. It changes no word.
-- Gives 1 if none refuses, else 0, or -N for a damaged key.
local function judge(operation, from, to, receipt, out)
  local verdict, list, reply = 1, list, reply
  for at = from, to, 4 do
    local place, figures, back = list[at] + 1, list[at + 1], list[at + 2]
    local word = words[place] or read_word(place)
    if not word then return (from - at) / 4 - 1 end
    local rule, was_first, was_second, was_third = word[RULE], word[1], word[2], word[3]
    if back > 0 then was_first, was_second, was_third = unpack(reply, out - 3 * back + 1, out - 3 * back + 3) end
    local change, first, second, third = rule[operation]
    if change and receipt then
      first, second, third = change(figures, receipt, was_first, was_second, was_third, keys[place])
    elseif change then
      first, second, third = change(figures, was_first, was_second, was_third)
    end
    if not first then
      if operation == 'charge' then verdict = 0 end
      first, second, third = was_first, was_second, was_third
    end
    if list[at + 3] == 1 and rule.follow and (operation == 'charge' or operation == 'owe') then
      local part = {unpack(reply, out - 2, out)}
      rule.follow(unpacked('<d', figures), part, {first, second, third})
      reply[out - 2], reply[out - 1], reply[out] = unpack(part)
    end
    -- In this order the list grows at its end, which is much faster.
    reply[out + 1] = first
    reply[out + 2] = second
    reply[out + 3] = third
    out = out + 3
  end
  return verdict
end

-- Runs a step, puts its reply after `reply[out]`, and gives where that ends.
local is_admitted = false
local function run(operation, from, to, receipt, out)
  local is_charge = operation == 'take' or operation == 'try' or operation == 'most'
  local units
  out = out + 1
  reply[out] = 0
  if operation == 'take' or (operation == 'try' and is_admitted) then
    units = judge('charge', from, to, false, out)
  elseif operation == 'most' then
    units = most_units(list, from, to, unpacked('<d', receipt), judge, out)
  else
    units = math.min(judge(is_charge and 'read' or operation, from, to, receipt ~= '' and receipt, out), 0)
  end
  if operation ~= 'try' then is_admitted = units > 0 end
  reply[out] = units
  if units < 0 then
    local last = out + 3 * (to - from + 1) / 4
    for at = out + 1, last do reply[at] = 0 end
    return last
  end

  for limit = from, to, 4 do
    local place = list[limit] + 1
    local word, first, second, third = words[place], reply[out + 1], reply[out + 2], reply[out + 3]
    local rule = word[RULE]
    if is_charge and units == 0 then
      third = word[3]
      reply[out + 1], reply[out + 2], reply[out + 3] = word[1], word[2], third
    elseif first ~= word[1] or second ~= word[2] or third ~= word[3] then
      word[1], word[2], word[3] = first, second, third
      if rule.write_lease then
        rule.write_lease(keys[place], list[limit + 1], is_charge, first, second)
      else
        word[FIGURES] = list[limit + 1]
      end
    end
    out = out + 3
    if rule.text then reply[out], pasts = #third / 16, pasts .. third end
  end

  -- The end of a lease changes the key itself, so that must be read again.
  for limit = from, is_charge and 0 or to, 4 do
    local place = list[limit] + 1
    if rules[list[place]].write_lease then words[place] = nil end
  end
  return out
end

-- `unpacked` has put one number of its own after the list.
local at, last, out = #keys + 1, #list - 1, 3
while at <= last do
  local to = at + 2 + 4 * list[at + 1]
  out = run(list[at], at + 3, to, list[at + 2], out)
  at = to + 1
end

-- Any other key is written once, however many steps have changed it.
for place = 1, #keys do
  local word = words[place]
  if word and word[FIGURES] then
    write(keys[place], word[RULE], word[FIGURES], texts[place], word[FIRST], word[1], word[2], word[3])
  end
end
reply[1] = out
return pack('<' .. string.rep('d', out), unpack(reply, 1, out)) .. pasts
