// Draws docs/performance.svg from the first table of docs/performance.md: node bench/chart.js
import { readFileSync, writeFileSync } from 'node:fs'

const page = new URL('../docs/performance.md', import.meta.url)
const [header, , ...rows] = readFileSync(page, 'utf8').match(/(^\|.*\n)+/m)[0].trim().split('\n').map((line) => line.split('|').map((cell) => cell.trim()))
const leads = rows.map((row) => ({ name: row[1].replaceAll('`', ''), lead: parseFloat(row[header.indexOf('Lead')]) }))

const [left, perTimes, step] = [330, 60, 24]
const [width, height] = [left + perTimes * Math.max(...leads.map(({ lead }) => lead)) + 50, step * (leads.length + 1.5)]
const bars = leads.map(({ name, lead }, i) => {
  const y = step * (i + 0.5)
  return `<text x="${left - 10}" y="${y + 13}" text-anchor="end">${name}</text>
<rect x="${left}" y="${y}" width="${(perTimes * lead).toFixed()}" height="17" rx="2" fill="#2f81f7"/>
<text x="${(left + perTimes * lead + 6).toFixed()}" y="${y + 13}">${lead.toFixed(1)}×</text>`
})
writeFileSync(
  new URL('performance.svg', page),
  `<svg xmlns="http://www.w3.org/2000/svg" width="${width.toFixed()}" height="${height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%" height="100%" fill="#fff"/>
${bars.join('\n')}
<path d="M${left + perTimes} 4V${height - step + 4}" stroke="#1f2328" stroke-dasharray="3 3"/>
<text x="${left + perTimes}" y="${height - 6}" text-anchor="middle">the peer</text>
</svg>
`,
)
