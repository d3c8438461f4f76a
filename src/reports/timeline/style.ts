import { Markup } from "./markup.ts";

export const STYLE = new Markup(`
:root {
  color-scheme: light dark;
  --page: #fff; --ink: #1b2330; --faint: #5d6879; --line: #e1e5eb; --panel: #f3f5f8;
  --old: #3f7fd6; --fenced: #a5c4ee; --new: #23996b; --proving: #a2dcc2; --booting: #d3d8e0;
  --draining: #f0ab3c; --drained: #b9aedb; --removing: #667085; --down: #d3342f;
  --ready: #bfe3d6; --missing: #f0ab3c; --back: #f9d9d6; --good: #157551;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #12161d; --ink: #e4e8ee; --faint: #98a2b3; --line: #29313d; --panel: #1d242e;
    --fenced: #2e4a73; --proving: #24594a; --booting: #3a4351; --draining: #b9781a; --drained: #67599a;
    --removing: #98a2b3; --down: #f0625d; --ready: #1f4a3e; --missing: #b9781a; --back: #5c2826; --good: #4cc799;
  }
}
* { box-sizing: border-box; print-color-adjust: exact; }
body {
  max-width: 1280px; min-width: 720px; margin: 0 auto; padding: 24px 28px;
  background: var(--page); color: var(--ink); font: 14px/1.45 Inter, system-ui, sans-serif;
}
h1 { margin: 0; font-size: 22px; }
h2 { float: left; margin: 0 20px 0 0; font-size: 16px; }
h3 { margin: 10px 0 3px; font-size: 13px; overflow-wrap: anywhere; }
p { clear: both; margin: 2px 0; color: var(--faint); }
small { color: var(--faint); font-size: 12px; font-weight: 400; }
section { margin-top: 24px; }
hr { margin: 24px 0; border: 0; border-top: 1px solid var(--line); }
summary { margin-top: 8px; color: var(--faint); cursor: pointer; }
pre {
  margin: 14px 0 0; padding: 10px 14px; border-left: 3px solid var(--down); background: var(--panel);
  font: inherit; white-space: pre-wrap; overflow-wrap: anywhere;
}
dl { display: flex; gap: 10px; margin: 16px 0 0; }
dl div { flex: 1; padding: 8px 14px; border-radius: 6px; background: var(--panel); }
dt { color: var(--faint); font-size: 12px; }
dd { margin: 0; font-size: 20px; font-weight: 600; }
table { clear: both; width: 100%; padding-top: 6px; border-spacing: 0; font-size: 13px; }
td { padding: 4px 0; border-top: 1px solid var(--line); vertical-align: top; overflow-wrap: anywhere; }
td:first-child { width: 70px; font-weight: 600; }
.good { color: var(--good); }
.bad { color: var(--down); }

.legend { display: flex; flex-wrap: wrap; justify-content: end; gap: 2px 14px; margin: 0; padding: 4px 0 0; }
.legend li { display: flex; align-items: center; gap: 5px; color: var(--faint); font-size: 12px; }
.legend i { width: 12px; height: 12px; border-radius: 2px; }
.legend .tick { width: 2px; background: var(--ink); }
.legend .floor { height: 0; width: 16px; border-top: 1px dashed var(--ink); }

.chart { clear: both; padding-top: 6px; font-size: 12px; }
.row { display: grid; grid-template-columns: minmax(0, 26%) 1fr 104px; column-gap: 12px; align-items: center; }
.row > span { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.row > span:last-child { color: var(--faint); text-align: right; }
.row > div {
  position: relative; height: 20px;
  background: linear-gradient(to right, var(--line) 1px, transparent 1px) 0 0 / var(--step) 100%;
}
.row i, .row u, .row b, .row svg { position: absolute; inset: 3px auto 3px 0; }
.row i { min-width: 1px; overflow: hidden; font-style: normal; text-align: center; }
.row u { width: 2px; margin: 2px 0; background: var(--ink); pointer-events: none; }
.row b { top: 0; padding-left: 4px; color: var(--faint); font-weight: 400; white-space: nowrap; }
.phases > div { height: 26px; }
.phases i { line-height: 20px; }
.thin > div { height: 2px; }
.thin i { top: 0; bottom: 0; }
.workload > div { height: 32px; }
.workload svg { width: 100%; height: 26px; }

.phase { background: var(--panel); box-shadow: inset 1px 0 var(--faint); }
.phase.back { background: var(--back); }
.booting { background: var(--booting); }
.proving { background: var(--proving); }
.serving { background: var(--old); }
.serving.new { background: var(--new); }
.fenced { background: var(--fenced); }
.draining { background: var(--draining); }
.drained { background: var(--drained); }
.removing { background: var(--removing); }
.down { background: var(--down); }
.ready { background: var(--ready); fill: var(--ready); }
.missing { background: var(--missing); fill: var(--missing); }
.floor { fill: none; stroke: var(--ink); stroke-dasharray: 3 3; opacity: 0.6; vector-effect: non-scaling-stroke; }
`);
