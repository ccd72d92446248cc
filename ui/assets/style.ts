// Strings, because a package on JSR can ship no other kind of asset.

export const ICON: string = `data:image/svg+xml,${
  encodeURIComponent(
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 20 20">' +
      '<rect width="20" height="20" rx="5" fill="#4466e0"/>' +
      '<path d="M5 6h2m3 0h5M5 10h2m3 0h5M5 14h2m3 0h3" stroke="#fff" stroke-width="2" ' +
      'stroke-linecap="round"/></svg>',
  )
}`;

export const STYLE: string = `
:root {
  color-scheme: light dark;
  --page: light-dark(#f6f7f9, #0f1217);
  --card: light-dark(#fff, #171b22);
  --shade: light-dark(#f1f3f6, #1f242d);
  --line: light-dark(#e1e4ea, #2b313c);
  --edge: light-dark(#c9ced8, #3d4553);
  --text: light-dark(#1b2130, #e3e7ee);
  --muted: light-dark(#5b6475, #9aa4b5);
  --blue: light-dark(#3052cc, #8fabff);
  --green: light-dark(#12703f, #63d096);
  --amber: light-dark(#8f5400, #eab559);
  --red: light-dark(#b8232f, #ff9097);
  --violet: light-dark(#7a3cc0, #c7a2fa);
  --mono: ui-monospace, SFMono-Regular, Menlo, Consolas, "DejaVu Sans Mono", monospace;
  font: 14px/1.45 Inter, system-ui, -apple-system, "Segoe UI", sans-serif;
}
* { box-sizing: border-box; }
[hidden] { display: none !important; }
body { margin: 0; background: var(--page); color: var(--text); }
h1, h2, h3, p, ul, dl, dd, pre { margin: 0; }
h1 { font-size: 1.3rem; font-weight: 600; overflow-wrap: anywhere; }
h2, h3 { font-size: 1rem; font-weight: 600; }
h3 .muted { margin-left: 8px; font-weight: 400; }
a { color: var(--blue); text-underline-offset: 3px; }
code, pre, textarea, #key, .v-code { font-family: var(--mono); font-size: .9rem; }
:focus-visible { outline: 2px solid var(--blue); outline-offset: 1px; }
.muted, .hint, .type, dt { color: var(--muted); }
.hint, .type, dt { font-size: .86rem; }
.key { margin-top: -8px; overflow-wrap: anywhere; }
.slash { color: var(--muted); font-style: normal; font-weight: 400; opacity: .8; }
.v-number { color: var(--violet); font-variant-numeric: tabular-nums; }
.v-date { color: var(--green); }
.v-word { color: var(--amber); }
.v-code { color: var(--muted); }
.v-text, .v-code { unicode-bidi: isolate; }
.waiting, .changed { --tone: var(--blue); }
.delayed, .note { --tone: var(--amber); }
.running, .done, .added { --tone: var(--green); }
.failed, .error, .deleted { --tone: var(--red); }

header {
  display: flex; align-items: center; gap: 8px 20px; height: 50px; padding: 0 20px;
  background: var(--card); border-bottom: 1px solid var(--line);
}
header a { color: var(--muted); text-decoration: none; font-weight: 500; }
header nav { display: flex; align-self: stretch; }
header nav a { display: flex; align-items: center; padding: 0 12px; outline-offset: -4px; }
header nav a:hover, header [aria-current=page] { color: var(--text); }
header [aria-current=page] { box-shadow: 0 2px 0 -1px var(--blue), inset 0 -1px var(--blue); }
header .brand { display: flex; align-items: center; gap: 8px; color: var(--text); font-weight: 650; }
.store {
  flex: 1; min-width: 0; color: var(--muted); text-align: right;
  overflow: hidden; text-overflow: ellipsis; white-space: nowrap;
}
.store a { color: var(--blue); text-decoration: underline; }
.store b { color: var(--text); font-weight: 600; }
.skip { position: absolute; top: -60px; padding: 8px; background: var(--card); }
.skip:focus { top: 6px; }
.badge {
  padding: 2px 9px; border-radius: 99px; font-size: .86rem; font-weight: 500; white-space: nowrap;
  background: var(--shade); color: var(--muted);
}
.writable, .moment { background: color-mix(in srgb, var(--amber) 11%, var(--card)); }
.writable { color: var(--amber); }
.moment { display: flex; flex-wrap: wrap; gap: 4px 20px; padding: 9px 20px; border-bottom: 1px solid var(--line); }

.split { display: grid; grid-template-columns: 290px minmax(0, 1fr); }
.content, .narrow, .dialog, #entry, #counts, .card, .list-end {
  display: flex; flex-direction: column; gap: 12px; min-width: 0;
}
.content, .narrow { padding: 20px; }
main > .content { max-width: 1400px; margin: auto; }
.narrow { max-width: 1000px; margin: auto; }
.narrow > h2, .content > h2 { margin-top: 8px; }
.dialog { max-width: 480px; margin: 14vh auto; padding: 20px; }
.card { padding: 16px; }
.card, .table, .empty, .tiles a { background: var(--card); border: 1px solid var(--line); border-radius: 8px; }
.title, .actions, .pager, [role=search] { display: flex; flex-wrap: wrap; align-items: center; gap: 8px; }
.title { gap: 10px 16px; }
.title > :first-child { flex: 1 1 320px; }
.crumbs a { color: var(--muted); font-weight: 500; text-decoration: none; }
.crumbs a:hover { color: var(--blue); text-decoration: underline; }
.links { gap: 4px 16px; }
.pager span:first-child { flex: 1; }
.empty { padding: 56px 20px; text-align: center; }
.empty p { max-width: 520px; margin: 6px auto 0; color: var(--muted); }
.empty .button { display: flex; width: fit-content; margin: 14px auto 0; }
.notice, .confirm {
  border: 1px solid color-mix(in srgb, var(--tone) 35%, var(--card));
  background: color-mix(in srgb, var(--tone) 7%, var(--card));
}
.notice { padding: 9px 13px; border-radius: 8px; overflow-wrap: anywhere; outline: 0; }
.confirm { --tone: var(--amber); }
.progress { --tone: var(--blue); display: flex; align-items: center; gap: 10px; position: sticky; top: 8px; z-index: 1; }
.progress span { flex: 1; font-variant-numeric: tabular-nums; }
.progress:has(~ .list-end) { display: none; }
.progress:not(.stopped)::before, .counting::before {
  content: ""; width: 13px; height: 13px; border-radius: 50%;
  border: 2px solid var(--edge); border-top-color: var(--blue); animation: spin .8s linear infinite;
}
@keyframes spin { to { rotate: 1turn; } }

button, .button, input, select, textarea {
  min-height: 32px; padding: 5px 11px; border: 1px solid var(--edge); border-radius: 6px;
  background: var(--card); color: var(--text);
}
button, .button, input, select { font: inherit; }
button, .button {
  display: inline-flex; align-items: center; font-weight: 500; white-space: nowrap;
  text-decoration: none; cursor: pointer;
}
button:hover, a.button:hover { background: var(--shade); }
::placeholder { color: var(--muted); }
.small { min-height: 26px; padding: 1px 9px; font-size: .9rem; }
.danger { color: var(--red); }
.primary, .primary.primary:hover { background: #3b5cd6; border-color: transparent; color: #fff; }
.danger.primary, .danger.primary.primary:hover { background: #c42b36; }
.primary:hover { filter: brightness(.92); }
:disabled, [aria-disabled] { opacity: .45; cursor: default; }
[type=search] { flex: 1; min-width: 0; text-overflow: ellipsis; }
.switch { display: flex; align-items: center; gap: 7px; color: var(--muted); cursor: pointer; }
.switch input { min-height: 0; margin: 0; width: 15px; height: 15px; accent-color: #3b5cd6; }
.fields { display: flex; flex-direction: column; gap: 6px; }
.fields label { display: grid; gap: 6px; font-weight: 600; }
.fields .hint + label, .fields > :last-child { margin-top: 10px; }
textarea { padding: 10px 12px; line-height: 1.55; resize: vertical; }
[name=amount] { width: 100px; }
#expiry:has([value=keep]:checked, [value=never]:checked) + input { display: none; }

.table { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; }
th, td {
  max-width: 300px; padding: 6px 12px; text-align: left; font-weight: 400; vertical-align: baseline;
  overflow: hidden; text-overflow: ellipsis; white-space: nowrap;
}
thead th { padding-block: 8px; background: var(--shade); color: var(--muted); font-size: .86rem; font-weight: 600; }
tbody tr { border-top: 1px solid var(--line); }
tbody tr:hover { background: color-mix(in srgb, var(--shade) 55%, var(--card)); }
tbody th { max-width: 380px; }
tbody th a { font-weight: 500; text-decoration: none; }
tbody th a:hover { text-decoration: underline; }
tbody th a .v-text { color: inherit; }

.wide { max-width: 0; width: 70%; min-width: 220px; }
.whole, .value { max-width: none; white-space: pre-wrap; overflow-wrap: anywhere; }
.value { padding: 10px 12px; border-radius: 6px; background: var(--shade); }
pre.value { max-height: 60vh; overflow: auto; }

.fields-table tbody th { width: 24%; max-width: min(300px, 40vw); white-space: normal; overflow-wrap: break-word; font-weight: 500; }
.fields-table .whole { min-width: 120px; }
.fields-table td.type { width: 1%; }
.d2 { padding-left: 28px; } .d3 { padding-left: 44px; } .d4 { padding-left: 60px; }
.d5 { padding-left: 76px; } .d6 { padding-left: 92px; }
td.added, td.deleted { width: 39%; background: color-mix(in srgb, var(--tone) 7%, transparent); }
dl { display: flex; flex-wrap: wrap; gap: 8px 32px; overflow-wrap: anywhere; }
.picture {
  align-self: start; max-width: 100%; max-height: 60vh; border-radius: 6px;
  background: repeating-conic-gradient(var(--shade) 0 25%, var(--card) 0 50%) 0 0 / 16px 16px;
}

#tree {
  position: sticky; top: 0; height: calc(100vh - 50px); padding: 16px 10px; overflow-y: auto;
  align-self: start;
}
.split { background: linear-gradient(90deg, var(--card) 289px, var(--line) 289px 290px, transparent 290px); }
#tree form { display: flex; align-items: center; justify-content: space-between; height: 36px; padding: 0 4px 0 10px; margin-bottom: 6px; }
#tree .counting, #tree[aria-busy=true] button { display: none; }
#tree[aria-busy=true] .counting { display: flex; align-items: center; gap: 6px; color: var(--muted); }
#tree ul { padding: 0; list-style: none; }
#tree ul ul { margin-left: 10px; padding-left: 3px; border-left: 1px solid var(--line); }
#tree a {
  display: grid; grid-template-columns: minmax(0, 1fr) auto auto; gap: 2px 8px; align-items: baseline;
  padding: 4px 10px 6px; border-radius: 6px; color: inherit; text-decoration: none; outline-offset: -2px;
}
#tree a:hover { background: var(--shade); }
#tree [aria-current=page] { background: color-mix(in srgb, var(--blue) 11%, var(--card)); font-weight: 600; }
#tree .name { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
#tree .count, #tree .size { font-size: .86rem; font-variant-numeric: tabular-nums; text-align: right; }
#tree .size { min-width: 60px; color: var(--muted); font-weight: 400; }
#tree svg { grid-column: 1 / -1; width: 100%; height: 3px; fill: var(--blue); opacity: .55; }
#tree .others, #tree .hint { padding: 6px 10px; color: var(--muted); font-size: .86rem; }

.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(100px, 1fr)); gap: 10px; }
.tiles a { display: grid; padding: 10px 14px; color: inherit; text-decoration: none; }
.tiles a:hover { border-color: var(--edge); }
.tiles [aria-current=page] { border-color: var(--blue); box-shadow: 0 0 0 1px var(--blue); }
.tiles b { font-size: 1.5rem; font-weight: 600; font-variant-numeric: tabular-nums; }
.state { text-transform: capitalize; white-space: nowrap; }
.state::before {
  content: ""; display: inline-block; width: 8px; height: 8px; margin-right: 7px;
  border-radius: 50%; background: var(--tone, var(--edge));
}
.message { max-width: 0; width: 42%; min-width: 260px; }
.message summary { overflow: hidden; text-overflow: ellipsis; cursor: pointer; outline-offset: -2px; }
summary .v-code { color: inherit; }
.message details > :not(summary) { margin-top: 8px; }
.failure { min-width: 200px; color: var(--red); }
td .actions { flex-wrap: nowrap; }
td:has(> .actions) { width: 1%; max-width: none; }
.chart { display: grid; grid-template-columns: auto minmax(0, 1fr); gap: 8px 10px; color: var(--muted); font-size: .86rem; }
.x-axis, .y-axis { display: flex; justify-content: space-between; gap: 12px; }
.x-axis { grid-column: 2; }
.x-axis > :last-child { text-align: right; }
.y-axis { flex-direction: column; margin: -8px 0; text-align: right; }
.plot {
  height: 130px; border-bottom: 1px solid var(--edge);
  background: linear-gradient(var(--line) 1px, transparent 1px) 0 0 / 100% 50%;
}
.plot svg { display: block; width: 100%; height: 100%; overflow: visible; }
.plot path { fill: none; stroke: var(--tone); stroke-width: 2; stroke-linecap: round; stroke-linejoin: round; vector-effect: non-scaling-stroke; }

.plot:has(.bars) { height: 200px; }
.bars rect { fill: var(--tone, transparent); }
.bars a { outline: 0; }
.bars :is(a:hover, a:focus-visible) rect:first-of-type { fill: color-mix(in srgb, var(--blue) 22%, transparent); }
.bars [aria-current=time] rect:first-of-type { fill: color-mix(in srgb, var(--amber) 30%, transparent); }

@media (max-width: 760px) {
  header { flex-wrap: wrap; height: auto; padding: 0 12px; gap: 0 8px; }
  header nav { flex: 1; height: 46px; }
  header nav a { padding: 0 9px; }
  header .brand { min-height: 46px; margin-right: auto; }
  .store { order: 1; flex-basis: 100%; padding-bottom: 6px; text-align: left; font-size: .86rem; }
  .store:empty { display: none; }
  .content, .narrow, .card { padding: 12px; }
  .moment { padding-inline: 12px; }
  .split { display: block; background: none; }
  #tree { position: static; height: auto; max-height: 30vh; padding: 4px; background: var(--card); border-bottom: 1px solid var(--line); }
  th, td { padding-inline: 8px; }
  tbody th { max-width: 220px; }
  .title .actions :is(.button, button) { padding-inline: 8px; font-size: .93rem; }
  .card > .fields-table { margin: 0 -12px -12px; border-width: 1px 0 0; border-radius: 0 0 8px 8px; }
  input, select, textarea, #key { font-size: 16px; }
}
@media (prefers-reduced-motion) { ::before { animation: none !important; } }
`;
