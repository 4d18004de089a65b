// A sandbox's use of CPU, memory and disk.
import { get, path } from '../api.js'
import { bytes, clock, MiB, percent, plural } from '../format.js'
import uPlot from '../lib/uplot.js'
import { useLive } from '../live.js'
import { Problem } from '../parts.js'
import { html, useEffect, useRef, useState } from '../view.js'

const shortestSpan = 60
const longestSpan = 3600
// Samples that lie further apart have a pause between them.
const longestGap = 20
const height = 116

const roundUpPercent = (value) => [10, 20, 50].find((top) => value < top) ?? 100
const roundUpBytes = (count) => 2 ** Math.ceil(Math.log2(Math.max(1.1 * count, MiB)))

export function Charts({ sandbox: { sandboxID, cpuCount, memoryMB, diskSizeMB } }) {
  const { data: samples = [], error } = useLive(async (signal, known = []) => {
    const start = (known.at(-1)?.timestampUnix ?? -1) + 1
    const all = [...known, ...(await get(path`/sandboxes/${sandboxID}/metrics`, { start }, signal))]
    return all.filter((sample) => sample.timestampUnix >= all.at(-1).timestampUnix - longestSpan)
  }, [], 2500)
  return html`
    <${Problem} error=${error} />
    <div class="charts">
      <${Chart} title="CPU" samples=${samples} field="cpuUsedPct" format=${percent} limit=${plural(cpuCount, 'CPU')} top=${roundUpPercent} />
      <${Chart} title="Memory" samples=${samples} field="memUsed" format=${bytes} limit=${bytes(memoryMB * MiB)} top=${roundUpBytes} />
      <${Chart} title="Disk" samples=${samples} field="diskUsed" format=${bytes} limit=${bytes(diskSizeMB * MiB)} top=${roundUpBytes} />
    </div>
  `
}

function seriesOf(samples, field) {
  const times = [], values = []
  for (const sample of samples) {
    if (sample.timestampUnix - times.at(-1) > longestGap) {
      times.push(times.at(-1) + 1)
      values.push(null)
    }
    times.push(sample.timestampUnix)
    values.push(sample[field])
  }
  return [times, values]
}

function Chart({ title, samples, field, format, limit, top }) {
  const holder = useRef()
  const plot = useRef()
  const [pointed, setPointed] = useState(null)

  useEffect(() => {
    const element = holder.current
    const color = (name, alpha = '') => () => getComputedStyle(element).getPropertyValue(name) + alpha
    const axis = { stroke: color('--faint'), font: `11px ${getComputedStyle(element).fontFamily}`, ticks: { show: false } }
    const times = (_, splits, __, ___, step) => splits.map((time) => clock(1000 * time).slice(0, step < 60 ? 8 : 5))
    plot.current = new uPlot({
      width: element.clientWidth,
      height,
      padding: [8, 16, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, sync: { key: 'usage' } },
      scales: {
        // The bounds that uPlot offers for a single sample span years.
        x: { range: ({ data: [at] }) => (at.length ? [Math.min(at[0], at.at(-1) - shortestSpan), at.at(-1)] : [null, null]) },
        y: { range: (_, __, most) => [0, top(most ?? 0)] },
      },
      axes: [
        { ...axis, size: 24, gap: 7, space: 80, grid: { show: false }, values: times },
        { ...axis, size: 62, gap: 7, grid: { stroke: color('--line'), width: 1 }, splits: (_, __, ___, max) => [0, max / 2, max], values: (_, splits) => splits.map(format) },
      ],
      series: [{}, { stroke: color('--series'), fill: color('--series', '22'), width: 1.75, points: { show: false } }],
      hooks: { setCursor: [({ cursor: { idx }, data }) => setPointed(data[1][idx] >= 0 ? [data[0][idx], data[1][idx]] : null)] },
    }, [[], []], element)
    const resizing = new ResizeObserver(() => plot.current.setSize({ width: element.clientWidth, height }))
    resizing.observe(element)
    const dark = matchMedia('(prefers-color-scheme: dark)')
    dark.onchange = () => plot.current.redraw()
    return () => {
      dark.onchange = null
      resizing.disconnect()
      plot.current.destroy()
    }
  }, [])
  useEffect(() => plot.current.setData(seriesOf(samples, field)), [samples])

  const value = pointed ? pointed[1] : samples.at(-1)?.[field]
  return html`<figure class="card chart ${title.toLowerCase()}">
    <figcaption>
      <span class="muted">${title}</span>
      <span><strong>${typeof value === 'number' ? format(value) : '–'}</strong> <span class="faint">${pointed ? `at ${clock(1000 * pointed[0])}` : `of ${limit}`}</span></span>
    </figcaption>
    <div ref=${holder} />
  </figure>`
}
