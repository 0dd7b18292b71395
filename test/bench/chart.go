package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

const (
	chartWidth = 900
	plotLeft   = 470
	plotRight  = 800
	plotTop    = 84
	rowHeight  = 24
)

// The chart brings its own background, so it is readable even where a page's theme is not the system's.
const chartStyle = `<style>
text { font: 12px system-ui, -apple-system, "Segoe UI", "DejaVu Sans", sans-serif; fill: #1f2328 }
.title { font-size: 15px; font-weight: 600 } .quiet { fill: #59636e }
.page { fill: #ffffff } .grid { stroke: #d8dee4 } .level { stroke: #59636e } .target { stroke: #1f2328; stroke-width: 2 }
.met { fill: #5b9fe3 } .missed { fill: #f0963c }
@media (prefers-color-scheme: dark) {
text { fill: #e6edf3 } .quiet { fill: #9198a1 }
.page { fill: #0d1117 } .grid { stroke: #30363d } .level { stroke: #9198a1 } .target { stroke: #e6edf3 }
.met { fill: #2f74c0 } .missed { fill: #c26a14 }
}
</style>
`

// chart draws each ratio as a bar that starts at 1, on a logarithmic axis, with a tick at its target.
func chart(peerName string, ratios []ratio) string {
	low, high := 0.0, 1.0 // The axis runs between these powers of two.
	for _, r := range ratios {
		low, high = min(low, math.Floor(math.Log2(r.times))), max(high, math.Ceil(math.Log2(max(r.times, r.target))))
	}
	x := func(times float64) float64 { return plotLeft + (math.Log2(times)-low)/(high-low)*(plotRight-plotLeft) }
	bottom := plotTop + rowHeight*len(ratios)

	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	title := html.EscapeString("Bulkhead: times better than " + peerName)
	draw(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img"><title>%s</title>`, chartWidth, bottom+16, title)
	svg.WriteString(chartStyle)
	draw(`<rect class="page" width="100%%" height="100%%" rx="6"/><text class="title" x="16" y="28">%s</text>`, title)
	draw(`<rect class="met" x="16" y="41" width="18" height="10"/><text class="quiet" x="40" y="50">target met</text>`)
	draw(`<rect class="missed" x="126" y="41" width="18" height="10"/><text class="quiet" x="150" y="50">target missed</text>`)
	draw(`<path class="target" d="M256 37v18"/><text class="quiet" x="264" y="50">target</text>`)
	for power := low; power <= high; power++ {
		class, times := "grid", math.Exp2(power)
		if power == 0 {
			class = "level"
		}
		draw(`<path class="%s" d="M%.1f %dV%d"/>`, class, x(times), plotTop-4, bottom)
		draw(`<text class="quiet" x="%.1f" y="%d" text-anchor="middle">%.3g×</text>`, x(times), plotTop-10, times)
	}
	for i, r := range ratios {
		class, top := "met", plotTop+rowHeight*i
		if r.missed() {
			class = "missed"
		}
		draw(`<text x="%d" y="%d" text-anchor="end">%s</text>`, plotLeft-12, top+16, html.EscapeString(r.name))
		draw(`<rect class="%s" x="%.1f" y="%d" width="%.1f" height="12"/>`, class, min(x(1), x(r.times)), top+6, math.Abs(x(r.times)-x(1)))
		draw(`<path class="target" d="M%.1f %dv18"/>`, x(r.target), top+3)
		draw(`<text x="%d" y="%d" text-anchor="end">%s×</text>`, chartWidth-32, top+16, number(r.times))
		if r.missed() {
			draw(`<text x="%d" y="%d">✗</text>`, chartWidth-27, top+16)
		}
	}
	return svg.String() + "</svg>\n"
}
