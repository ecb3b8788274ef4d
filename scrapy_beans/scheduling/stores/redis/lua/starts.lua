-- Starts, the lanes that they open, and the keys seen.
--
-- A seen key's owner is '' (seen for good), a looping start's id (the key is that start's own), or 'start:round'
-- (claimed by a link in that round). A claim lapses when the round is over, so none is ever searched for and freed.

local function owner_of(request_key)
  local owner = request_key and call('HGET', SEEN, request_key)
  if owner and #owner > ID_WIDTH and call('HGET', ROUNDS, owner:sub(1, ID_WIDTH)) ~= owner:sub(ID_WIDTH + 2) then
    return false
  end
  return owner
end

local function fresh_until(given)
  local visit = given.key and given.revisit > 0 and call('HGET', VISITS, given.key)
  return visit and visit + given.revisit or -math.huge
end

local function store_start(id, given)
  given.weight, given.revisit = exact(given.weight), exact(given.revisit)
  write(STARTS, id, given)
  return id
end

local function read_start(id)
  local start = read(STARTS, id)
  start.weight, start.revisit = tonumber(start.weight), tonumber(start.revisit)
  return start
end

-- The number in front keeps starts that wake together in the order that they came to rest.
local function rest(id, wakes)
  call('ZADD', RESTING, wakes, next_id() .. id)
end

local function add_start(given, index)
  local owner = owner_of(given.key)
  if owner then
    append(reply.duplicates, index)
    if not config.loop then
      return
    elseif #owner == ID_WIDTH then
      -- Its next round carries what the link says now, not what it said the first time.
      if call('HEXISTS', ROUNDS, owner) == 1 then
        store_start(owner, given)
      end
      return
    end
  end
  local id = store_start(next_id(), given)
  if owner then
    -- A link got there first this time round. The start must not depend on that link for ever.
    rest(id, now + config.loop_interval)
  else
    call('RPUSH', WAITING, id)
  end
  if given.key then
    call('HSET', SEEN, given.key, config.loop and id or '')
  end
end

local function add_link(lane, given, index)
  if owner_of(given.key) then
    append(reply.duplicates, index)
  elseif fresh_until(given) > now then
    reply.skipped = reply.skipped + 1
  else
    if given.key then
      call('HSET', SEEN, given.key, lane.claim)
    end
    enqueue(lane, given)
  end
end

local function retire_start(id, loops, rest_until)
  if loops then
    rest(id, rest_until)
  else
    call('HDEL', STARTS, id)
  end
end

local function close_if_empty(lane)
  if lane.leased == 0 and lane.waiting == 0 then
    loaded_lanes[lane.id] = nil
    call('HDEL', LANES, lane.id)
    call('ZREM', READY, lane.id)
    call('UNLINK', turns_of(lane))
    append(reply.closed, read(STARTS, lane.start).url)
    retire_start(lane.start, config.loop and not lane.once, now + config.loop_interval)
  end
end

local function starts_ended()
  return crawl.ended == 1 and call('EXISTS', READING) == 0
end

local function next_start()
  local id = call('LPOP', WAITING)
  if not id and starts_ended() then
    local member = call('ZRANGEBYSCORE', RESTING, '-inf', now, 'LIMIT', 0, 1)[1]
    if member then
      call('ZREM', RESTING, member)
      return member:sub(ID_WIDTH + 1)
    end
  end
  return id
end

local function open_lane(id, start)
  local lane = {id = next_id(), start = id, once = start.once, claim = '', leased = 0, waiting = 0}
  lane.served = crawl.counter
  if (config.loop and not start.once) or call('HEXISTS', ROUNDS, id) == 1 then
    lane.claim = id .. ':' .. call('HINCRBY', ROUNDS, id, 1)
  end
  loaded_lanes[lane.id] = lane
  write(LANES, lane.id, lane)
  enqueue(lane, start)
  reply.opened = reply.opened + 1
end

local function open_lanes(most)
  while call('HLEN', LANES) < most do
    local id = next_start()
    if not id then
      return
    end
    local start = read_start(id)
    local fresh = fresh_until(start)
    if fresh > now then
      reply.skipped = reply.skipped + 1
      retire_start(id, config.loop, fresh)
    else
      open_lane(id, start)
    end
  end
end
