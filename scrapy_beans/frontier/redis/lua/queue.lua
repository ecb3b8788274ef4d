-- The entries of a lane, in order. A lane looks only at the first entry of each host, so a long queue costs nothing.

local ID_WIDTH, PLACE_WIDTH = 12, 44
local HEADS_AT_ONCE = 8
local loaded_lanes = {}

local function lane_of(id)
  loaded_lanes[id] = loaded_lanes[id] or read(LANES, id)
  return loaded_lanes[id]
end

local function save_lanes()
  for id, lane in pairs(loaded_lanes) do
    write(LANES, id, lane)
    if lane.waiting > 0 then
      call('ZADD', READY, lane.served, id)
    else
      call('ZREM', READY, id)
    end
  end
  loaded_lanes = {}
end

-- Text that sorts as the number does.
local function sortable(number)
  local high, low = struct.unpack('>I4I4', struct.pack('>d', math.abs(number)))
  if number < 0 then
    return string.format('%08x%08x', 0x7fffffff - high, 0xffffffff - low)
  end
  return string.format('%08x%08x', 0x80000000 + high, low)
end

local function starting_with(set, prefix, offset, count)
  return call('ZRANGEBYLEX', set, '[' .. prefix, '(' .. prefix .. '~', 'LIMIT', offset, count)
end

local function host_prefix(lane, host)
  return lane.id .. #host .. ':' .. host
end

local function first_place(prefix)
  local member = starting_with(QUEUE, prefix, 0, 1)[1]
  return member and member:sub(-PLACE_WIDTH)
end

local function count_waiting(lane, change)
  lane.waiting = lane.waiting + change
  crawl.queued = crawl.queued + change
end

local function put_in_place(lane, id, entry)
  local prefix = host_prefix(lane, entry.host)
  local place = sortable(-entry.priority) .. sortable(tonumber(entry.turn)) .. id
  local head = first_place(prefix)
  call('ZADD', QUEUE, 0, prefix .. place)
  -- Redis compares, because Lua's own order of texts depends on the server's locale.
  if not head or first_place(prefix) == place then
    if head then
      call('ZREM', HEADS, lane.id .. head .. entry.host)
    end
    call('ZADD', HEADS, 0, lane.id .. place .. entry.host)
  end
  count_waiting(lane, 1)
end

-- Weighted fair queueing, as in turns.py.
local function give_turn(lane, given)
  local share = given.priority .. ':' .. given.share
  local last = call('HMGET', turns_of(lane), given.priority, share)
  local turn = exact(math.max(tonumber(last[1]) or 0, tonumber(last[2]) or 0) + 1 / given.weight)
  call('HSET', turns_of(lane), share, turn)
  return turn
end

local function serve_turn(lane, entry)
  if tonumber(entry.turn) > (tonumber(call('HGET', turns_of(lane), entry.priority)) or 0) then
    call('HSET', turns_of(lane), entry.priority, entry.turn)
  end
end

local function enqueue(lane, given)
  local id = next_id()
  local entry = {
    url = given.url, payload = given.payload, host = given.host, key = given.key, priority = given.priority,
    lane = lane.id, turn = give_turn(lane, given), deaths = 0,
  }
  write(ENTRIES, id, entry)
  put_in_place(lane, id, entry)
end

local function take_head(lane, place, host)
  local prefix = host_prefix(lane, host)
  call('ZREM', HEADS, lane.id .. place .. host)
  call('ZREM', QUEUE, prefix .. place)
  local following = first_place(prefix)
  if following then
    call('ZADD', HEADS, 0, lane.id .. following .. host)
  end
  count_waiting(lane, -1)
  return place:sub(-ID_WIDTH)
end

-- The id of the first entry whose host fits.
local function dequeue(lane, fits)
  local offset = 0
  repeat
    local heads = starting_with(HEADS, lane.id, offset, HEADS_AT_ONCE)
    for _, head in ipairs(heads) do
      local host = head:sub(ID_WIDTH + PLACE_WIDTH + 1)
      if fits(host) then
        return take_head(lane, head:sub(ID_WIDTH + 1, ID_WIDTH + PLACE_WIDTH), host)
      end
    end
    offset = offset + HEADS_AT_ONCE
  until #heads < HEADS_AT_ONCE
end
