-- Handing entries to a worker, and what becomes of them.

local capacity, HELD = ask.capacity, held_by(ask.worker)

local function fits(host)
  return capacity.total > 0 and (capacity.hosts[host] or capacity.per_host) > 0
end

local function below_its_limit(lane)
  return config.lane_concurrency == 0 or lane.leased < config.lane_concurrency
end

-- Each lease has a number of its own, so a worker that is given an entry again cannot confuse the two.
local function lease(lane, id, entry)
  local number = next_number()
  call('HSET', HELD, number, id)
  serve_turn(lane, entry)
  lane.leased, lane.served, lane.served_at = lane.leased + 1, number, now
  capacity.total, capacity.hosts[entry.host] = capacity.total - 1, (capacity.hosts[entry.host] or capacity.per_host) - 1
  append(reply.leases, {number, tonumber(lane.id, 16), entry.host, entry.payload})
end

local function lease_in_turn()
  local line, at = call('ZRANGE', READY, 0, -1), 1
  while line[at] and capacity.total > 0 do
    local lane = loaded_lanes[line[at]] or read(LANES, line[at])
    local id = lane.waiting > 0 and below_its_limit(lane) and dequeue(lane, fits)
    if id then
      loaded_lanes[lane.id] = lane
      lease(lane, id, read(ENTRIES, id))
      append(line, lane.id)
    end
    at = at + 1
  end
end

local function lease_suspect()
  for _, id in ipairs(call('ZRANGE', SUSPECTS, 0, -1)) do
    local entry = read(ENTRIES, id)
    local lane = lane_of(entry.lane)
    if fits(entry.host) and below_its_limit(lane) then
      call('ZREM', SUSPECTS, id)
      count_waiting(lane, -1)
      lease(lane, id, entry)
      return true
    end
  end
  return false
end

-- While a suspect waits a worker is given nothing else, so that it comes to hold nothing and can take it.
local function lease_to(worker)
  local idle = call('EXISTS', HELD) == 0
  worker.has_suspect = worker.has_suspect and not idle
  if capacity.total <= 0 or worker.has_suspect then
    return
  elseif call('EXISTS', SUSPECTS) == 0 then
    lease_in_turn()
  elseif idle then
    worker.has_suspect = lease_suspect()
  end
end

local function count_stalled_lanes()
  local stalled = 0
  for _, id in ipairs(call('ZRANGE', READY, 0, -1)) do
    local lane = loaded_lanes[id] or read(LANES, id)
    if lane.waiting > 0 and below_its_limit(lane) and (lane.served_at or 0) <= now - config.stalled_after then
      stalled = stalled + 1
    end
  end
  return stalled
end

-- Gives the capacity that stalled lanes cannot use to the starts of other hosts.
local function open_spare_lanes(worker, workers)
  -- Lanes that wait for a suspect are not stalled by their hosts.
  if config.spare_lanes == 0 or capacity.total <= 0 or worker.has_suspect or call('EXISTS', SUSPECTS) == 1 then
    return
  end
  local stalled = count_stalled_lanes()
  local most = config.lanes * workers + math.min(stalled, config.spare_lanes * workers)
  while stalled > 0 and capacity.total > 0 and call('HLEN', LANES) < most do
    local id = take_start_that_fits(fits)
    if id then
      open_lane(id)
      save_lanes()
      lease_in_turn()
    elseif not queue_due_starts() then
      reply.wants_starts = call('LLEN', WAITING) < config.longest_read_ahead
      return
    end
  end
end

local function finish(done, index)
  local id = call('HGET', HELD, done.lease)
  if not (id and may_finish(done, index)) then
    return
  end
  call('HDEL', HELD, done.lease)
  call('HDEL', ENTRIES, id)
  visit(done)
  if done.failure then
    record_failure(done.failure)
  else
    forget_failure(done.key)
  end
  local lane = lane_of(string.format('%012x', done.lane))
  lane.leased = lane.leased - 1
  close_if_empty(lane)
end

local function set_aside(lane, id, entry)
  call('HDEL', ENTRIES, id)
  record_failure({
    key = entry.key or redis.sha1hex(entry.payload), url = entry.url, host = entry.host, payload = entry.payload,
    reason = 'Set aside: ' .. entry.deaths .. ' workers died while they held this request.', time = now,
  })
  append(reply.set_aside, entry.url)
  close_if_empty(lane)
end

local function return_leases(worker, deaths)
  local ids = call('HVALS', held_by(worker))
  call('UNLINK', held_by(worker))
  table.sort(ids, function(one, other) return tonumber(one, 16) < tonumber(other, 16) end)
  for _, id in ipairs(ids) do
    local entry = read(ENTRIES, id)
    local lane = lane_of(entry.lane)
    lane.leased, entry.deaths = lane.leased - 1, entry.deaths + deaths
    write(ENTRIES, id, entry)
    if entry.deaths >= config.set_aside_at then
      set_aside(lane, id, entry)
    elseif entry.deaths >= config.suspect_at then
      call('ZADD', SUSPECTS, tonumber(id, 16), id)
      count_waiting(lane, 1)
    else
      put_in_place(lane, id, entry)
    end
  end
end
