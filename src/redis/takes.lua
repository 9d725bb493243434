-- What a script ends with in place of after.lua, if each of its steps is a plain `take`: of limits that are three numbers
-- in Redis, none a part and none named twice. Those are most calls, and this costs Redis a sixth less. Its reply is the
-- same.
--
-- ARGV[1] has a byte for each number of the reply. A step's is how many limits it has. A limit's three are its key's
-- place in KEYS, and the places in ARGV of its kind and of its figures.
local keys, argv = KEYS, ARGV
local texts, length = call('MGET', unpack(keys)), #argv[1]
local list, reply = {string.byte(argv[1], 1, length)}, {string.byte(argv[1], 1, length)}

-- For each key: where in the reply its last charge left its state, and its first number as it was read.
local latest, firsts = {}, {}

local step = 4
while step < length do
  local verdict, to = 1, step + 3 * list[step]
  for at = step + 1, to, 3 do
    local place = list[at]
    local last, first, second, third = latest[place]
    if last then
      first, second, third = reply[last], reply[last + 1], reply[last + 2]
    else
      first, second, third = numbers_of(texts[place])
      firsts[place] = first
    end
    if first then
      first, second, third = rules[argv[list[at + 1]]].charge(argv[list[at + 2]], first, second, third)
      if not first and verdict == 1 then verdict = 0 end
    elseif verdict >= 0 then
      verdict = (step - at - 2) / 3
    end
    reply[at], reply[at + 1], reply[at + 2] = first, second, third
  end
  for at = step + 1, to, 3 do
    local place = list[at]
    if verdict == 1 then
      latest[place] = at
    elseif latest[place] then
      reply[at], reply[at + 1], reply[at + 2] = unpack(reply, latest[place], latest[place] + 2)
    else
      reply[at], reply[at + 1], reply[at + 2] = numbers_of(verdict == 0 and texts[place])
    end
  end
  reply[step], step = verdict, to + 1
end

for place = 1, #keys do
  local at = latest[place]
  if at then
    local rule, figures = rules[argv[list[at + 1]]], argv[list[at + 2]]
    write(keys[place], rule, figures, texts[place], firsts[place], reply[at], reply[at + 1], reply[at + 2])
  end
end
reply[1], reply[2], reply[3] = length, now_sec, now_ns
return pack('<' .. string.rep('d', length), unpack(reply, 1, length))
