-- The Redis ledger's operations, each atomic. `ledger.py` says what they must do.
--
-- scopes  hash: "version", and each scope's key -> "LAST\nSPENT\nHELD\nSETTINGS"
-- holds   hash: id -> JSON [amount, [scope keys]]; one that has no lease is unconfirmed
-- leases  sorted set of hold ids, by when they expire
-- marks   sorted set, in text order, of "LENGTH:SCOPE:STEP:SECOND:TOTAL"
-- writer  "SERIAL REPLY" of one process's latest charge, so that a repeat changes nothing
local scopes_key, holds_key, leases_key, marks_key, writer_key = unpack(KEYS)
local VERSION = 1
local WRITER_SECONDS = 7 * 86400
local request = cjson.decode(ARGV[1])

local version = redis.call("HGET", scopes_key, "version")
if version and tonumber(version) > VERSION then
  return redis.error_reply("NEWER " .. version)
elseif not version and redis.call("EXISTS", scopes_key) == 1 then
  return redis.error_reply("WRONGTYPE the scopes have no version")
end

local now = request.now
if not now then
  local time = redis.call("TIME")
  now = time[1] + time[2] / 1e6
end
local second = math.floor(now)

-- Lua's numbers are exact to 15 digits, which is only $1,000, so longer amounts add in halves.
local function sum(total, amount, sign)
  if #total < 16 and #amount < 16 then
    return string.format("%d", math.max(0, total + sign * amount))
  end
  local low = total:sub(-15) + sign * amount:sub(-15)
  local high = ("0" .. total:sub(1, -16)) + sign * ("0" .. amount:sub(1, -16))
  high, low = high + math.floor(low / 1e15), low % 1e15
  if high > 0 then
    return string.format("%d%015d", high, low)
  end
  return high == 0 and string.format("%d", low) or "0"
end

local function add(tally, other, sign, prefix)
  if tally == "" and sign > 0 and not prefix then
    return (other:gsub("%S+=0%f[%z ]", ""))
  elseif tally == other and sign < 0 and not prefix then
    return ""
  end
  local totals, items = {}, {}
  for name, amount in tally:gmatch("([^ =]+)=(%d+)") do
    totals[name] = amount
  end
  for name, amount in other:gmatch("([^ =]+)=(%d+)") do
    name = prefix and prefix .. name or name
    totals[name] = sum(totals[name] or "0", amount, sign)
  end
  for name, amount in pairs(totals) do
    if amount ~= "0" then
      items[#items + 1] = name .. "=" .. amount
    end
  end
  return table.concat(items, " ")
end

local function load(key)
  local row = redis.call("HGET", scopes_key, key) or "-1\n\n\n"
  local last, spent, held, settings = row:match("^(.-)\n(.-)\n(.-)\n(.*)$")
  return { key = key, last = last, spent = spent, held = held, settings = settings }
end

local function row_of(scope)
  return scope.last .. "\n" .. scope.spent .. "\n" .. scope.held .. "\n" .. scope.settings
end

local function rows_of(scopes)
  local rows = {}
  for _, scope in ipairs(scopes) do
    rows[#rows + 1] = scope.key
    rows[#rows + 1] = row_of(scope)
  end
  return rows
end

local function save(scopes)
  local rows = rows_of(scopes)
  redis.call("HSET", scopes_key, "version", VERSION, unpack(rows))
  return rows
end

local function reply(result)
  return cjson.encode({ string.format("%.6f", now), version, result })
end

-- A run's scope lasts only while its supervisor keeps settings on it.
local function append(scopes, key)
  local scope = load(key)
  if scope.settings ~= "" or key:sub(1, 4) ~= "run:" then
    scopes[#scopes + 1] = scope
  end
  return scope
end

local function payers_scopes()
  local scopes = { load("all") }
  if request.task then
    local settings = append(scopes, "task:" .. request.task).settings
    local group = settings ~= "" and cjson.decode(settings).group
    if group then
      append(scopes, "group:" .. group)
    end
  end
  if request.run then
    append(scopes, "run:" .. request.run)
  end
  return scopes
end

local function series(key, step)
  return #key .. ":" .. key .. ":" .. step .. ":"
end

local function mark(key, step, at)
  return series(key, step) .. string.format("%012d:", math.max(0, at))
end

local function charge(scope, amount, prefix)
  local last = tonumber(scope.last)
  if second > last then
    for _, kind in ipairs(SERIES) do
      local step, kept = kind[1], kind[2]
      if math.floor(second / step) > math.floor(last / step) then
        local key = scope.key
        redis.call("ZADD", marks_key, 0, mark(key, step, second - second % step) .. scope.spent)
        local first, first_kept = series(key, step), mark(key, step, second - kept)
        redis.call("ZREMRANGEBYLEX", marks_key, "[" .. first, "(" .. first_kept)
      end
    end
    scope.last = string.format("%d", second)
  end
  scope.spent = add(scope.spent, amount, 1, prefix)
end

local function held_scopes(id)
  local stored = redis.call("HGET", holds_key, id)
  if not stored then
    return nil
  end
  local hold, scopes = cjson.decode(stored), {}
  for _, key in ipairs(hold[2]) do
    append(scopes, key)
  end
  return scopes, hold[1]
end

local function lift(id)
  local scopes, amount = held_scopes(id)
  if scopes then
    redis.call("HDEL", holds_key, id)
    local live = redis.call("ZREM", leases_key, id) == 1
    for _, scope in ipairs(scopes) do
      if live then
        scope.held = add(scope.held, amount, -1)
      else
        scope.spent = add(scope.spent, amount, -1, "~")
      end
    end
  end
  return scopes
end

local function expire()
  for _, id in ipairs(redis.call("ZRANGEBYSCORE", leases_key, "-inf", ("(%.6f"):format(now))) do
    redis.call("ZREM", leases_key, id)
    local scopes, amount = held_scopes(id)
    for _, scope in ipairs(scopes or {}) do
      scope.held = add(scope.held, amount, -1)
      charge(scope, amount, "~")
    end
    save(scopes or {})
  end
end

local function latest_charge()
  local serial, answer = (redis.call("GET", writer_key) or "0 "):match("^(%d+) (.*)$")
  return tonumber(serial), answer
end

local operation = request.operation

if operation == "hold" then
  -- A request that timed out may arrive after its sender has already withdrawn it.
  if latest_charge() > request.serial then
    return redis.error_reply("LATE the hold was withdrawn")
  end
  expire()
  local repeated = request.again and lift(request.id)
  if repeated then
    save(repeated)
  end
  local scopes, keys = payers_scopes(), {}
  local before = rows_of(scopes)
  for index, scope in ipairs(scopes) do
    keys[index] = scope.key
    scope.held = add(scope.held, request.amount, 1)
  end
  save(scopes)
  redis.call("HSET", holds_key, request.id, cjson.encode({ request.amount, keys }))
  redis.call("ZADD", leases_key, ("%.6f"):format(now + request.lease), request.id)
  return reply(before)
elseif operation == "settle" then
  local serial, answer = latest_charge()
  if request.serial <= serial then
    return answer
  end
  local scopes = request.id and lift(request.id) or payers_scopes()
  if request.amount ~= "" then
    for _, scope in ipairs(scopes) do
      charge(scope, request.amount)
    end
  end
  answer = reply(save(scopes))
  redis.call("SET", writer_key, ("%d "):format(request.serial) .. answer, "EX", WRITER_SECONDS)
  return answer
elseif operation == "look" then
  expire()
  return reply(rows_of(payers_scopes()))
elseif operation == "read" then
  expire()
  local scopes = request.keys and {} or { load("all") }
  for _, key in ipairs(request.keys or redis.call("HKEYS", scopes_key)) do
    if request.keys or (key ~= "all" and key ~= "version") then
      scopes[#scopes + 1] = load(key)
    end
  end
  return reply(rows_of(scopes))
elseif operation == "renew" then
  for _, id in ipairs(request.ids) do
    redis.call("ZADD", leases_key, "XX", ("%.6f"):format(now + request.lease), id)
  end
  return reply(true)
elseif operation == "total_before" then
  local from = mark(request.key, request.step, request.start)
  local beyond = series(request.key, request.step) .. "~"
  local found = redis.call("ZRANGEBYLEX", marks_key, "[" .. from, "(" .. beyond, "LIMIT", 0, 1)[1]
  return reply(found and found:sub(#from + 1) or false)
elseif operation == "swap" then
  local scope = load(request.key)
  if scope.settings == request.old then
    scope.settings = request.new
    save({ scope })
  end
  return reply(scope.settings)
elseif operation == "forget" then
  redis.call("HDEL", scopes_key, request.key)
  local first = #request.key .. ":" .. request.key .. ":"
  redis.call("ZREMRANGEBYLEX", marks_key, "[" .. first, "(" .. first .. "~")
  return reply(true)
end
