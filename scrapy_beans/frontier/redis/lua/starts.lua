-- Starts, the lanes that they open, and the keys seen.
--
-- A seen key's owner is '' (seen for good), a looping start's id (the key is that start's own), or 'start:round'
-- (claimed by a link in that round). A claim lapses, and is deleted, when its start runs again.

local EXPIRIES_AT_ONCE = 1000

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

local function visit(done)
  for _, request_key in ipairs(done.visited) do
    call('HSET', VISITS, request_key, now)
    if done.revisit then
      call('ZADD', EXPIRIES, now + done.revisit, request_key)
    else
      call('ZREM', EXPIRIES, request_key)
    end
  end
end

local function expire_visits()
  for _, request_key in ipairs(call('ZRANGEBYSCORE', EXPIRIES, '-inf', now, 'LIMIT', 0, EXPIRIES_AT_ONCE)) do
    call('HDEL', VISITS, request_key)
    call('ZREM', EXPIRIES, request_key)
  end
end

-- As `Backend.release_keys`.
local function release_keys(id)
  local number = tonumber(id, 16)
  for _, request_key in ipairs(call('ZRANGEBYSCORE', SEEN_BY, number, number)) do
    call('HDEL', SEEN, request_key)
  end
  call('ZREMRANGEBYSCORE', SEEN_BY, number, number)
  for _, claimed in ipairs(call('ZRANGEBYSCORE', ASKED_BY, -number, -number)) do
    call('HDEL', OWNERS, claimed)
  end
  call('ZREMRANGEBYSCORE', ASKED_BY, -number, -number)
  for _, claimed in ipairs(call('ZRANGEBYSCORE', ASKED_BY, number, number)) do
    call('ZADD', ASKED_BY, -number, claimed)
  end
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

local function index_start(id, host)
  call('ZADD', WAITING_BY_HOST, 0, host .. '\1' .. next_id() .. id)
end

local function queue_start(id, host)
  call('RPUSH', WAITING, id)
  index_start(id, host)
end

-- Version 1 had no such index, and Redis may have evicted it.
local function mend_index_of_starts()
  if call('ZCARD', WAITING_BY_HOST) ~= call('LLEN', WAITING) then
    call('UNLINK', WAITING_BY_HOST)
    for _, id in ipairs(call('LRANGE', WAITING, 0, -1)) do
      index_start(id, read(STARTS, id).host)
    end
  end
end

local function first_waiting(from)
  return call('ZRANGEBYLEX', WAITING_BY_HOST, from, '+', 'LIMIT', 0, 1)[1]
end

local function take_waiting(member)
  local id = member:sub(-ID_WIDTH)
  call('ZREM', WAITING_BY_HOST, member)
  call('LREM', WAITING, 1, id)
  return id
end

-- The first waiting start of the first host, by name, that fits.
local function take_start_that_fits(fits)
  local member = first_waiting('-')
  while member do
    local host = member:sub(1, -2 * ID_WIDTH - 2)
    if fits(host) then
      return take_waiting(member)
    end
    member = first_waiting('[' .. host .. '\2')
  end
end

-- The number in front keeps starts that wake together in the order that they came to rest.
local function rest(id, wakes)
  call('ZADD', RESTING, wakes, next_id() .. id)
end

-- As `Changes.forgets_visits`.
local function forget_visits()
  call('UNLINK', VISITS, EXPIRIES)
  for _, member in ipairs(call('ZRANGE', RESTING, 0, -1)) do
    local id = member:sub(-ID_WIDTH)
    queue_start(id, read(STARTS, id).host)
  end
  call('UNLINK', RESTING)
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
    queue_start(id, given.host)
  end
  if given.key then
    call('HSET', SEEN, given.key, config.loop and id or '')
    call('ZREM', SEEN_BY, given.key)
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
      if lane.claim ~= '' then
        call('ZADD', SEEN_BY, tonumber(lane.start, 16), given.key)
      end
    end
    enqueue(lane, given)
  end
end

local function retire_start(id, loops, rest_until)
  if loops then
    rest(id, rest_until)
  else
    call('HDEL', STARTS, id)
    -- What a retried page led to must be fetched in later rounds too.
    if config.loop then
      release_keys(id)
      call('HDEL', ROUNDS, id)
    end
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

local function wake_start()
  local member = starts_ended() and call('ZRANGEBYSCORE', RESTING, '-inf', now, 'LIMIT', 0, 1)[1]
  if member then
    call('ZREM', RESTING, member)
    return member:sub(ID_WIDTH + 1)
  end
end

local function next_start()
  local id = call('LINDEX', WAITING, 0)
  return id and take_waiting(first_waiting('[' .. read(STARTS, id).host .. '\1')) or wake_start()
end

local function queue_due_starts()
  for queued = 0, config.read_ahead - 1 do
    local id = wake_start()
    if not id then
      return queued > 0
    end
    queue_start(id, read(STARTS, id).host)
  end
  return true
end

local function open_lane(id)
  local start = read_start(id)
  local fresh = fresh_until(start)
  if fresh > now then
    reply.skipped = reply.skipped + 1
    return retire_start(id, config.loop, fresh)
  end
  local lane = {id = next_id(), start = id, once = start.once, claim = '', leased = 0, waiting = 0, served_at = now}
  lane.served = crawl.counter
  if config.loop or call('HEXISTS', ROUNDS, id) == 1 then
    release_keys(id)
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
    open_lane(id)
  end
end
