-- What every job shares. The files of this folder are joined into one script, in the order that server.py lists.
-- Redis does not roll a script back, so whatever can refuse a call does so before the first write.

local FORMAT = 2 -- Version 1 lacks only the keys of the cookies, so it opens as it is.
local call = redis.call
local ask = cjson.decode(ARGV[1])
local config = ask.config

local function key(name)
  return KEYS[1] .. ':' .. name
end

local CRAWL = key('crawl') -- hash: format, counter, queued, ended, finished, unbegun, heard, grace
local WORKERS = key('workers') -- hash: worker -> record, kept after a death in case it comes back
local REPLIES = key('replies') -- hash: worker -> its last reply
local LIVE = key('live') -- sorted set: workers, by when they count as dead
local READING = key('reading') -- set: live workers that have more starts to give
local TAKEN = key('taken') -- hash: worker -> the pushed starts that it holds
local STARTS = key('starts') -- hash: start -> record
local WAITING = key('waiting') -- list: starts before their first turn
local RESTING = key('resting') -- sorted set: looping starts, by when they may run again
local ROUNDS = key('rounds') -- hash: looping start -> how often it has run
local LANES = key('lanes') -- hash: lane -> record
local READY = key('ready') -- sorted set: lanes with entries, by when they last had a turn
local ENTRIES = key('entries') -- hash: entry -> record
local QUEUE = key('queue') -- sorted by text: lane, host, place
local HEADS = key('heads') -- sorted by text: lane, place, host; only the first of each host
local SUSPECTS = key('suspects') -- sorted set: entries to lease alone
local SEEN = key('seen') -- hash: request key -> its owner (see starts.lua)
local VISITS = key('visits') -- hash: request key -> time
local FAILURES = key('failures') -- hash: request key -> record
local FAILED = key('failed') -- sorted set: number and request key, by time
local HOSTS = key('hosts') -- sorted set: hosts of starts, by arrival
local NOTES = key('notes') -- hash: name -> text
local COOKIES = key('cookies') -- hash: cookie -> text
local COOKIE_CHANGES = key('cookie_changes') -- sorted set: cookies, deleted ones too, by their last change
local OWNERS = key('owners') -- hash: claimed key -> its owner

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
  crawl[fields[i]] = tonumber(fields[i + 1])
end

local reply = {leases = {}, duplicates = {}, skipped = 0, opened = 0, closed = {}, set_aside = {}, pushed = {}}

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

local function save_crawl()
  call('HSET', CRAWL, 'counter', crawl.counter, 'queued', crawl.queued, 'ended', crawl.ended,
    'heard', crawl.heard, 'grace', crawl.grace)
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
