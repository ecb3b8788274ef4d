-- `Store.claim`, and what becomes of the claims of a page that is done.

local function is_held(worker, lease)
  return call('HEXISTS', held_by(worker), lease) == 1
end

-- Safe to ask again after a lost reply, since an owner wins its own key.
local function claim()
  local pending = read(PENDING, ask.key)
  local owner = call('HGET', OWNERS, ask.key) or pending and pending.owner
  if owner then
    return owner == ask.owner
  end
  local hash = ask.lease and PENDING or OWNERS
  if not ask.lease then
    begin_writing()
    call('HSET', OWNERS, ask.key, ask.owner)
  elseif is_held(ask.worker, ask.lease) then
    write(PENDING, ask.key, {owner = ask.owner, worker = ask.worker, lease = ask.lease})
  end
  if call('HLEN', hash) == 1 then
    save_crawl()
  end
  return true
end

local function drop_pending_claims(worker)
  local fields = call('HGETALL', PENDING)
  for i = 1, #fields, 2 do
    if cjson.decode(fields[i + 1]).worker == worker then
      call('HDEL', PENDING, fields[i])
    end
  end
end

local function settle_claims(done)
  if not is_held(ask.worker, done.lease) then
    return
  end
  local lane = lane_of(string.format('%012x', done.lane))
  local function settle(claimed, is_delivered)
    local pending = read(PENDING, claimed)
    if pending and pending.worker == ask.worker and pending.lease == done.lease then
      call('HDEL', PENDING, claimed)
      if is_delivered then
        call('HSET', OWNERS, claimed, pending.owner)
      end
    end
    if config.loop and not lane.once and call('HEXISTS', OWNERS, claimed) == 1 then
      call('ZADD', ASKED_BY, tonumber(lane.start, 16), claimed)
    end
  end
  for claimed, is_delivered in pairs(done.won) do
    settle(claimed, is_delivered)
  end
  for _, claimed in ipairs(done.refused) do
    settle(claimed, true)
  end
end

-- A page is not done until the first copies of the items that it dropped are safe.
local function may_finish(done, index)
  local is_lost = false
  for _, claimed in ipairs(done.failure and {} or done.refused) do
    if call('HEXISTS', PENDING, claimed) == 1 then
      append(reply.deferred, index)
      return false
    end
    is_lost = is_lost or call('HEXISTS', OWNERS, claimed) == 0
  end
  if is_lost then
    append(reply.again, index)
  end
  return not is_lost
end
