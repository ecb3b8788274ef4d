-- The starts that users push, in scrapy-redis's key and order. They can be any bytes, so JSON holds them as hex.

-- It is not in KEYS, since Redis would refuse the whole script to a user whose ACL covers only the crawl's keys.
local PUSHED = ARGV[2]
local pushed_type = redis.pcall('TYPE', PUSHED).ok -- Nil if this user may not read it.

local function to_hex(text)
  return (text:gsub('.', function(byte) return string.format('%02x', byte:byte()) end))
end

local function from_hex(text)
  return (text:gsub('..', function(pair) return string.char(tonumber(pair, 16)) end))
end

local function pushed_wait()
  return pushed_type ~= nil and call('EXISTS', PUSHED) == 1
end

local function pop_pushed()
  if config.pushed_as == 'zset' then
    return unpack(call('ZPOPMAX', PUSHED))
  end
  return call(config.pushed_as == 'set' and 'SPOP' or 'LPOP', PUSHED)
end

local function take_pushed(count)
  local taken = {}
  while #taken < count and pushed_wait() do
    local start, score = pop_pushed()
    append(taken, {start = to_hex(start), score = score})
    append(reply.pushed, taken[#taken].start)
  end
  if #taken > 0 then
    write(TAKEN, ask.worker, taken)
  end
end

local function return_pushed(worker)
  local taken = read(TAKEN, worker) or {}
  call('HDEL', TAKEN, worker)
  for i = #taken, 1, -1 do
    if config.pushed_as == 'zset' then
      call('ZADD', PUSHED, taken[i].score or 0, from_hex(taken[i].start))
    else
      call(config.pushed_as == 'set' and 'SADD' or 'LPUSH', PUSHED, from_hex(taken[i].start))
    end
  end
end
