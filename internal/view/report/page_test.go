//go:build unix

package report

import (
	"fmt"
	"math"
	"testing"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

const panelText = `one("aside:target")?.innerText ?? "closed"`

// TestPage shares one browser, which is slow to start.
func TestPage(t *testing.T) {
	b := newBrowser(t)
	for name, test := range map[string]func(*browser){
		"content": testContent, "keyboard": testKeyboard, "table": testTable, "log": testLog,
		"large graph": testLargeGraph, "folding": testFolding, "phone": testPhone, "contrast": testContrast,
	} {
		t.Run(name, func(t *testing.T) {
			b.t = t
			b.resize(1280, 900)
			test(b)
		})
	}
}

func testContent(b *browser) {
	b.open(sampleRun(), sampleLogs(b.t))
	b.expect(`document.title + document.images.length`, "Ship <it> · dagrun "+journal.Short(sampleRun().ID)+"0")
	b.expect(`[".node", ".node.critical", ".lane:not(.axis)", ".bar.critical"].map(s => all(s).length)`, "[5 3 2 3]")
	b.expect(`one("#path").innerText`, "fetch\u00a01s → copy\u00a01s → ")
	b.expect(`one("#repairs").innerText`, "the mirror is down")
	b.expect(`one(".sides").textContent.replace(/\s+/g, " ")`, "Beforeid: fetch run: curl mirror Afterid: copy run: cp cache .")
	b.expect(`one("#model tbody").innerText`, "repair\t1\t0\t0\t120")
	b.expect(panelText, "closed")
	b.click(".bar.bad[href='#t2']")
	b.expect(panelText, "log of </script><img src=x")
	b.expect(panelText, "It blocked ship")
	b.expectQuiet()
}

func testKeyboard(b *browser) {
	b.open(sampleRun(), sampleLogs(b.t))
	b.press("/", "/")
	b.expect(`document.activeElement.id`, "filter")
	b.eval(`one("#tasks a[href='#t1']").focus()`)
	b.press("Enter", "\r")
	b.expect(panelText, "log of build")
	for range 10 {
		b.press("Tab", "")
		b.expect(`document.activeElement.closest("aside")?.id`, "t1")
	}
	b.press("Escape", "")
	b.expect(panelText, "closed")
	b.expect(`document.activeElement.outerHTML`, `<a href="#t1">build</a>`)
}

func testTable(b *browser) {
	const rows = `"[" + shown("#tasks td a").map(a => a.text.slice(0, 5)) + "]"`
	b.open(sampleRun(), sampleLogs(b.t))
	b.click("#tasks th:nth-child(3) button")
	b.expect(rows, "[</scr,fetch,copy,build,ship]")
	b.click("#tasks th:nth-child(3) button")
	b.expect(rows, "[ship,")
	b.enter("#filter", "no such thing")
	b.expect(`shown("#no-match").length + `+rows, "1[]")
	b.enter("#filter", "log of bu")
	b.expect(`shown("#no-match").length + `+rows, "0[build]")

	// The browser restores the field after Back, and the rows must follow it.
	b.navigate("Page.navigate", object{"url": "about:blank"})
	entries := b.call("Page.getNavigationHistory", object{})["entries"].([]any)
	b.navigate("Page.navigateToHistoryEntry", object{"entryId": entries[len(entries)-2].(object)["id"]})
	b.expect(`one("#filter").value + `+rows, "log of bu[build]")
}

func testLog(b *browser) {
	b.open(sampleRun(), logsOf(b.t, map[string]string{hostile: "ERROR retrying\n" + longLog(5000)}))
	b.click("#failures a")
	b.expect(`inside(":target .cause", ":target .log") + one(":target .cause").innerText`, "trueerror: the catalog is missing")
	b.enter("#log-search input", "STEP 499")
	b.expect(`one("#log-search output").value`, "1 of 11")
	b.press("Enter", "\r")
	b.expect(`one("#log-search output").value + inside([...CSS.highlights.get("current")][0], ":target .log")`, "2 of 11true")
	b.click("[data-errors]")
	b.expect(`inside(":target .error", ":target .log")`, "true")
	b.expectQuiet()
}

func testLargeGraph(b *browser) {
	const allInView = `all(".node").every(node => inside(node, ".canvas"))`
	b.open(largeRun(600), sampleLogs(b.t))
	b.expect(`all(".node").length + " " + `+allInView, "600 true")
	b.enter("#find", "task-567")
	b.expect(`inside(".found", ".canvas") + " " + Math.round(box(".found rect").height / 10)`, "true 4")

	x, y := b.number(`box(".found").left`), b.number(`box(".found").top`)
	const ctrl = 2
	b.mouse("mouseMoved", x, y, nil)
	b.mouse("mouseWheel", x, y, object{"deltaX": 0, "deltaY": -100, "modifiers": ctrl})
	b.expect(`box(".found").height > 42`, "true")
	left := object{"button": "left", "buttons": 1, "clickCount": 1}
	b.mouse("mousePressed", x+20, y+20, left)
	b.mouse("mouseMoved", x+120, y+20, left)
	b.mouse("mouseReleased", x+120, y+20, left)
	if dx, dy := b.number(`box(".found").left`)-x, b.number(`box(".found").top`)-y; math.Hypot(dx-100, dy) > 3 {
		b.t.Errorf("a zoom about its corner and a drag of 100 moved the task by %.0f, %.0f", dx, dy)
	}
	b.expect(panelText, "closed")
	b.mouse("mousePressed", x+120, y+20, left)
	b.mouse("mouseReleased", x+120, y+20, left)
	b.expect(panelText, "task-567")
	b.press("Escape", "")

	b.click("[data-show]")
	b.expect(`all(".found").length > 1 && all(".node.critical").every(node => inside(node, ".canvas"))`, "true")
	b.click("#graph [data-zoom='0']")
	b.expect(allInView, "true")
	b.expectQuiet()
}

// matrixRun has a wide matrix of which one task fails, and an optional failure.
func matrixRun() *digest.Run {
	parent := plan.Task{ID: "test", Origin: &plan.Origin{Join: plan.JoinMatrix}}
	p := &plan.Plan{Tasks: []plan.Task{{ID: "lint", Optional: true}}}
	for i := range 50 {
		part := plan.Task{ID: fmt.Sprintf("test[%d]", i), Dependencies: []string{"lint"}, Origin: &plan.Origin{Owner: "test"}}
		p.Tasks, parent.Origin.Members = append(p.Tasks, part), append(parent.Origin.Members, part.ID)
	}
	p.Tasks = append(p.Tasks, parent)
	r := recorder{digest.New()}
	r.at(0, scheduler.Event{Type: scheduler.RunStarted, Plan: p, Start: &scheduler.Start{Concurrency: 1}})
	r.attempt("lint", 1, 0, 0.1, "exit status 1, with a long explanation that has to wrap on a narrow screen")
	r.attempt("test[7]", 1, 0.1, 0.95, "exit status 2")
	r.at(0.95, scheduler.Event{Type: scheduler.RunFinished, Status: plan.Failed, Cause: "test[7]"})
	return r.Run
}

func testFolding(b *browser) {
	b.open(matrixRun(), sampleLogs(b.t))
	b.expect(`shown(".node .caption").map(caption => caption.textContent)`, "[failed 100ms failed 850ms, 50 tasks]")
	b.click("[data-task]")
	b.expect(`shown(".node").length + one(".found title").textContent + inside(".found", ".whole")`, "52test[7]true")
	b.eval(`one("#fold").click()`)
	b.expect(`"[" + shown(".node").length + "]"`, "[2]")
	b.expect(`one(".alert.halted").innerText + one(".alert.bad").innerText.includes("lint")`, "(optional)false")
}

func testPhone(b *browser) {
	b.resize(390, 800)
	b.open(matrixRun(), logsOf(b.t, map[string]string{"lint": longLog(500)}))
	b.expect(`document.documentElement.scrollWidth <= innerWidth`, "true")
	b.expect(`box("#tasks td:last-child").width > 300`, "true")
	b.expect(`shown(".axis i").map(box).every((tick, i, ticks) => i == 0 || tick.left >= ticks[i - 1].right)`, "true")
	b.click("#tolerated a")
	b.eval(`all(":target, :target *").forEach(element => element.scrollTop = 1e6)`)
	b.expect(`inside(":target .close", ":target") && inside("#log-search", ":target")`, "true")
}

// lowContrast lists the visible text whose contrast with its background is under 4.5 to 1.
const lowContrast = `(() => {
	const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
	const luminance = colours => {
		for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
		const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(c => c / 255)
			.map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
		return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
	};
	const layers = element => element ? [...layers(element.parentElement), getComputedStyle(element).backgroundColor] : [];
	const texts = shown("body *").filter(element => [...element.childNodes].some(node => node.data?.trim()));
	return (texts.length > 50 ? "low: [" : "too few texts: [") + texts.filter(element => {
		const inGraph = element.matches("text");
		const behind = luminance(inGraph ? [getComputedStyle(element.parentElement.querySelector("rect")).fill] : layers(element));
		const ink = luminance([getComputedStyle(element)[inGraph ? "fill" : "color"]]);
		return !element.matches("title") && Math.max(ink / behind, behind / ink) < 4.5;
	}).map(element => element.outerHTML) + "]";
})()`

func testContrast(b *browser) {
	for _, run := range []*digest.Run{sampleRun(), matrixRun()} {
		b.open(run, logsOf(b.t, map[string]string{hostile: longLog(4)}))
		b.click("#failures a")
		for scheme, paper := range map[string]string{"light": "rgb(255, 255, 255)", "dark": "rgb(24, 28, 36)"} {
			b.call("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}})
			b.expect(`getComputedStyle(one("section#graph")).backgroundColor`, paper)
			b.expect(lowContrast, "low: []")
		}
	}
}
