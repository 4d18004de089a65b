// Numbers, times and names as people read them.
export const MiB = 1 << 20

export function bytes(count) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB']
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), units.length - 1)
  const value = count / 1024 ** power
  return `${Number(value.toFixed(value < 10 ? 1 : 0))} ${units[power]}`
}

export const percent = (value) => `${Math.round(value)}%`

export function duration(seconds) {
  if (seconds < 60) return `${Math.floor(seconds)} s`
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`
  if (seconds < 48 * 3600) return `${Math.floor(seconds / 3600)} h`
  return `${Math.floor(seconds / 86400)} days`
}

export function relative(time) {
  const seconds = (new Date(time) - Date.now()) / 1000
  if (Math.abs(seconds) < 2) return seconds > 0 ? 'now' : 'just now'
  return seconds > 0 ? `in ${duration(seconds)}` : `${duration(-seconds)} ago`
}

const clockFormat = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' })
export const clock = (time) => clockFormat.format(new Date(time))

export const plural = (count, noun) => `${count} ${noun}${count === 1 ? '' : 's'}`

export const size = ({ cpuCount, memoryMB, diskSizeMB }) =>
  `${plural(cpuCount, 'CPU')} · ${bytes(memoryMB * MiB)} memory · ${bytes(diskSizeMB * MiB)} disk`

/** Shows the characters with which a name could hide or reorder its parts. */
export const legible = (text) => text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, '\ufffd')

/** Drops the colours from a program's output. */
// eslint-disable-next-line no-control-regex
export const plain = (text) => text.replace(/\x1b\[[\d;?]*[A-Za-z]/g, '')
