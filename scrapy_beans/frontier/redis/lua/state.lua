-- What every job shares. The files of this folder are joined into one script, in the order that store.py lists.
-- Redis does not roll a script back, so whatever can refuse a call does so before the first write.

local FORMAT = 2 -- Version 1 only lacks some keys, so it opens as it is.
local call = redis.call
local ask = cjson.decode(ARGV[1])
local config = ask.config

-- KEYS[1] is the crawl's own hash, and all other keys have its prefix.
local function key(name)
  return KEYS[1]:sub(1, -#'crawl' - 1) .. name
end

local CRAWL = key('crawl') -- hash: format, counter, queued, ended, finished, unbegun, heard, grace, census, given, paused
local WORKERS = key('workers') -- hash: worker -> record, kept for a day after a death in case it comes back
local REPLIES = key('replies') -- hash: worker -> its last reply
local LIVE = key('live') -- sorted set: workers, by when they count as dead
local READING = key('reading') -- set: live workers that have more starts to give
local TAKEN = key('taken') -- hash: worker -> the pushed starts that it holds
local STARTS = key('starts') -- hash: start -> record
local WAITING = key('waiting') -- list: starts before their first turn
local WAITING_BY_HOST = key('waiting_by_host') -- sorted by text: host, place, start
local RESTING = key('resting') -- sorted set: looping starts, by when they may run again
local ROUNDS = key('rounds') -- hash: looping start -> how often it has run
local LANES = key('lanes') -- hash: lane -> record
local READY = key('ready') -- sorted set: lanes with entries, by when they last had a turn
local ENTRIES = key('entries') -- hash: entry -> record
local QUEUE = key('queue') -- sorted by text: lane, host, place
local HEADS = key('heads') -- sorted by text: lane, place, host; only the first of each host
local SUSPECTS = key('suspects') -- sorted set: entries to lease alone
local SEEN = key('seen') -- hash: request key -> its owner (see starts.lua)
local SEEN_BY = key('seen_by') -- sorted set: request keys, by the start that claimed them in a loop
local VISITS = key('visits') -- hash: request key -> time
local EXPIRIES = key('expiries') -- sorted set: visits, by when they are of no more use
local FAILURES = key('failures') -- hash: request key -> record
local FAILED = key('failed') -- sorted set: number and request key, by time
local HOSTS = key('hosts') -- sorted set: hosts of starts, by arrival
local NOTES = key('notes') -- hash: name -> text
local NOTE_NAMES = key('note_names') -- sorted by text, to find those with a prefix
local COOKIES = key('cookies') -- hash: cookie -> text
local COOKIE_CHANGES = key('cookie_changes') -- sorted set: cookies, deleted ones too, by their last change
local OWNERS = key('owners') -- hash: claimed key -> its owner
local PENDING = key('pending') -- hash: claimed key -> the owner, worker and lease of a claim not yet confirmed
-- Sorted set: owned keys, by the looping start that asked in this round, or minus the one that did in the round before.
local ASKED_BY = key('asked_by')

-- The keys that a crawl cannot go on without. The loss of any other is mended, or only has pages fetched again.
local VITAL = {
  LIVE, READING, TAKEN, STARTS, WAITING, RESTING, ROUNDS, LANES, READY, ENTRIES, QUEUE, HEADS, SUSPECTS, SEEN,
  FAILURES, FAILED, HOSTS, NOTES, COOKIES, COOKIE_CHANGES, OWNERS, PENDING,
}

local function held_by(worker) -- hash: lease -> entry
  return key('held:' .. worker)
end

local function turns_of(lane) -- hash: the last turns given and served
  return key('turns:' .. lane.id)
end

local now = ask.now
if not now then
  local time = call('TIME')
  now = time[1] + time[2] / 1e6
end

local crawl = {counter = 0, queued = 0, ended = 0, heard = now, grace = 0}
local fields = call('HGETALL', CRAWL)
for i = 1, #fields, 2 do
  crawl[fields[i]] = tonumber(fields[i + 1]) or fields[i + 1]
end

local reply = {
  leases = {}, again = {}, deferred = {}, duplicates = {}, skipped = 0, opened = 0, closed = {}, set_aside = {},
  pushed = {},
}

local function append(list, value)
  list[#list + 1] = value
end

local function read(hash, field)
  local text = call('HGET', hash, field)
  return text and cjson.decode(text)
end

local function write(hash, field, record)
  call('HSET', hash, field, cjson.encode(record))
end

-- cjson would round to 14 digits.
local function exact(number)
  return string.format('%.17g', number)
end

local function next_number()
  crawl.counter = crawl.counter + 1
  return crawl.counter
end

-- Of one width, so that ids sort as text.
local function next_id()
  return string.format('%012x', next_number())
end

-- A full Redis refuses a script only at its first write, and only if that one takes memory.
local function begin_writing()
  call('HSET', CRAWL, 'format', FORMAT)
end

-- Redis evicts whole keys, and never during a script. So each job that writes lists the vital keys that it leaves.
local function take_census()
  local names, present = {unpack(VITAL)}, {}
  for _, worker in ipairs(call('ZRANGE', LIVE, 0, -1)) do
    append(names, held_by(worker))
  end
  for _, name in ipairs(names) do
    if call('EXISTS', name) == 1 then
      append(present, name:sub(#key('') + 1))
    end
  end
  return table.concat(present, ' ')
end

local function lost_keys()
  if not crawl.format then
    return call('EXISTS', unpack(VITAL)) > 0 and {CRAWL} or {}
  end
  local names, lost = {}, {}
  for name in (crawl.census or ''):gmatch('%S+') do
    append(names, key(name))
  end
  if #names > 0 and call('EXISTS', unpack(names)) < #names then
    for _, name in ipairs(names) do
      if call('EXISTS', name) == 0 then
        append(lost, name)
      end
    end
  end
  return lost
end

local function save_crawl()
  call('HSET', CRAWL, 'counter', crawl.counter, 'queued', crawl.queued, 'ended', crawl.ended,
    'heard', crawl.heard, 'grace', crawl.grace, 'census', take_census())
  if crawl.finished then
    call('HSET', CRAWL, 'finished', crawl.finished)
  else
    call('HDEL', CRAWL, 'finished')
  end
end

-- Unbegun: a worker has joined to begin a new crawl, and the keys still hold the last one.
local function set_unbegun(is_unbegun)
  crawl.unbegun = is_unbegun and 1 or nil
  if is_unbegun then
    call('HSET', CRAWL, 'unbegun', 1)
  else
    call('HDEL', CRAWL, 'unbegun')
  end
end
