//! The HTML report, in a real browser.

use crate::browser::Browser;
use crate::support::*;
use causal_analysis::render::Format;
use serde_json::{Value, json};
use std::fs;

const SHOWN: &str = "document.querySelector('.panel:not([hidden])')";

fn ranking(browser: &mut Browser) -> Value {
    browser.evaluate(&format!("[...{SHOWN}.querySelectorAll('.ranking .name')].map((name) => name.textContent)"))
}

#[test]
fn the_page_answers_offline_and_works_from_the_keyboard() {
    let mut browser = Browser::showing(&profile(), Format::Html);
    let text = browser.evaluate("document.body.innerText");
    let parts = ["Optimise app.c:7.", "app.c:12 is hotter", "launched from app.c:30", "75% waiting", "4242", "decoder"];
    for part in parts.into_iter().chain(["steady", "Lost samples", "Stolen time", "perf", "knee"]) {
        assert!(text.as_str().unwrap().contains(part), "no {part} in {text}");
    }
    assert_eq!(browser.evaluate(&format!("{SHOWN}.querySelector('.card').querySelectorAll('circle').length")), 5);

    browser.tab_to("name == 'point'");
    browser.press("ArrowRight");
    browser.wait_for(&format!("{SHOWN}.innerText.startsWith('Latency of \"request\"')"));
    assert_eq!(ranking(&mut browser)[0], "app.c:7");

    browser.tab_to("textContent == 'Hot'");
    browser.press("Enter");
    let mut by_heat = ["app.c:12", "app.c:7", "app.c:21", "app.c:25", "blur<float>(float*, int)"];
    assert_eq!(ranking(&mut browser), json!(by_heat));
    browser.press("Enter");
    by_heat.reverse();
    assert_eq!(ranking(&mut browser), json!(by_heat));
    assert_eq!(browser.evaluate("document.activeElement.parentElement.ariaSort"), "ascending");

    browser.evaluate("location.hash = 'curve-1-2'");
    browser.wait_for(&format!("{SHOWN}.id == 'point-1'"));
    let dead_links = "[...document.links].filter((link) => !document.getElementById(link.hash.slice(1))).length";
    assert_eq!(browser.evaluate(dead_links), 0);
    assert_eq!(browser.complaints(), [] as [&Value; 0]);
}

#[test]
fn the_page_follows_the_systems_theme_until_told_otherwise() {
    let mut browser = Browser::showing(&profile(), Format::Html);
    let is_dark = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]) < 64";
    for scheme in ["light", "dark"] {
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        browser.call("Emulation.setEmulatedMedia", features);
        assert_eq!(browser.evaluate(is_dark), scheme == "dark");
    }
    browser.tab_to("id == 'theme'");
    browser.press("Enter");
    assert_eq!(browser.evaluate(is_dark), false);
}

/// Whether each element in view that matches lies within the window, and on one line if `is_unbroken`.
fn fits(browser: &mut Browser, selector: &str, is_unbroken: bool) -> bool {
    let script = format!(
        "{{ const all = [...document.querySelectorAll({})].filter((it) => it.checkVisibility());
           const fits = (it) => {{
             const box = it.getBoundingClientRect(), cell = it.closest('td, th').getBoundingClientRect();
             return box.width > 0 && box.right <= Math.min(innerWidth, cell.right + 1) && (!{is_unbroken} || it.getClientRects().length == 1);
           }};
           all.length > 0 && all.every(fits) }}",
        json!(selector)
    );
    browser.evaluate(&script) == true
}

#[test]
fn narrow_windows_show_every_gain_line_number_and_source_line_whole() {
    let mut browser =
        Browser::showing(&profile_of([run(1, &pipeline("/src/a_file_with_a_long_name.cpp"), 2e6)]), Format::Html);
    for width in [400, 820] {
        browser.resize(width);
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
        for (selector, is_unbroken) in [
            (".ranking .gain, .ranking .figure, .ranking .verdict", true),
            (".ranking .name, .source .marked code", false),
        ] {
            assert!(fits(&mut browser, selector, is_unbroken), "{selector} at {width}");
        }
    }
}

#[test]
fn rows_curves_and_source_lead_to_each_other_and_back_keeps_the_place() {
    let mut browser = Browser::showing(&profile(), Format::Html);
    browser.click("#switch span", "request");
    let point = browser.evaluate(&format!("{SHOWN}.id"));
    browser.tab_to("textContent == 'app.c:7'");
    let ways = [("curve", ".card.current a", "Source"), ("source", ".marked.current a", ""), ("row", "", "")];
    browser.press("Enter");
    for (part, links, link) in ways {
        assert_eq!(browser.evaluate("document.activeElement.id"), format!("{part}-2-1"));
        if !links.is_empty() {
            browser.click(links, link);
        }
    }
    browser.evaluate("history.back()");
    browser.wait_for("document.activeElement.id == 'source-2-1'");
    browser.reload();
    assert_eq!(browser.evaluate(&format!("[{SHOWN}.id, document.activeElement.id]")), json!([point, "source-2-1"]));
    browser.evaluate("history.go(-3)");
    browser.wait_for(&format!("{SHOWN}.id == 'point-1'"));
}

#[test]
fn a_kernel_says_what_it_is_and_leads_to_its_launch() {
    let mut browser = Browser::showing(&called(profile()), Format::Html);
    assert_eq!(browser.texts(".ranking .badge"), ["kernel"]);
    browser.click(".ranking a", "Launch");
    assert!(browser.evaluate("document.activeElement.innerText").as_str().unwrap().contains("30"));
}

#[test]
fn a_curve_is_read_at_any_speedup() {
    let mut browser = Browser::showing(&profile(), Format::Html);
    browser.tab_to("type == 'range'");
    (0..7).for_each(|_| browser.press("ArrowLeft"));
    let readout = browser.texts(".readout output").remove(0);
    let gain: f64 = readout.strip_prefix("At 93%: ").unwrap().split('%').next().unwrap().parse().unwrap();
    assert!((gain - 0.6 * 93.0).abs() < 1.0, "{readout}");
}

#[test]
fn the_rankings_graphics_share_one_scale_and_mark_what_goes_off_it() {
    let mut profile = profile();
    let erratic = profile.runs[0].experiments.iter_mut().filter(|it| it.speedup > 0 && it.target.name.ends_with(":25"));
    for (experiment, factor) in erratic.zip([1, 4, 2].into_iter().cycle()) {
        experiment.points.iter_mut().for_each(|window| window.virtual_ns *= factor);
    }
    let mut browser = Browser::showing(&profile, Format::Html);
    browser.resize(1200);
    let measure = format!(
        "[...{SHOWN}.querySelectorAll('.ranking tbody .worth-optimising')].map((row) => [
           row.cells[3].querySelector('i').getBoundingClientRect().width / row.cells[3].dataset.value,
           row.querySelector('.zero').getAttribute('d'), row.querySelector('.line').getBBox().height])"
    );
    let rows: Vec<(f64, String, f64)> = serde_json::from_value(browser.evaluate(&measure)).unwrap();
    assert!(
        rows.len() > 1 && rows.iter().all(|row| (row.0 / rows[0].0 - 1.0).abs() < 0.05 && row.1 == rows[0].1),
        "{rows:?}"
    );
    // The first gains 60% in the end, and the second about 17%.
    assert!((3.0..4.0).contains(&(rows[0].2 / rows[1].2)), "{rows:?}");
    let clipped = format!(
        "[...{SHOWN}.querySelectorAll('.ranking tr:has(u.below):has(.clipped) .name')].map((it) => it.textContent)"
    );
    assert_eq!(browser.evaluate(&clipped), json!(["app.c:25"]));
}

#[test]
fn two_counts_of_experiments_that_differ_are_explained() {
    let mut profile = profile();
    profile.runs[0].experiments.iter_mut().take(7).for_each(|experiment| experiment.steal = 0.5);
    let mut browser = Browser::showing(&profile, Format::Html);
    browser.click("header a", "(not all");
    let explanation = browser.evaluate("document.activeElement.innerText");
    assert!(["200", "193"].iter().all(|count| explanation.as_str().unwrap().contains(count)), "{explanation}");
}

#[test]
fn a_long_ranking_is_folded_but_can_be_filtered_printed_and_unfolded() {
    let cold = |number| -> Truth { (line("/src/app.c", number, "f", "g();"), 0.01, |_| 0.0) };
    let mut browser =
        Browser::showing(&profile_of([run(1, &(1..=30).map(cold).collect::<Vec<_>>(), 2e6)]), Format::Html);
    let rows = format!("[...{SHOWN}.querySelectorAll('.ranking tbody tr')].filter((row) => row.offsetHeight).length");
    assert_eq!(browser.evaluate(&rows), 12);
    browser.call("Emulation.setEmulatedMedia", json!({ "media": "print" }));
    assert_eq!(browser.evaluate(&rows), 30);
    browser.call("Emulation.setEmulatedMedia", json!({ "media": "" }));

    browser.tab_to("className == 'filter'");
    browser.type_in("APP.c:29");
    assert_eq!(browser.texts(".ranking .name"), ["app.c:29"]);
    browser.reload();
    assert_eq!(browser.texts(".ranking .name"), ["app.c:29"]);

    browser.evaluate("location.hash = ''");
    browser.wait_for(&format!("{rows} == 12"));
    browser.tab_to("className == 'unfold'");
    browser.press("Enter");
    assert_eq!(browser.evaluate(&rows), 30);
}

#[test]
fn hostile_names_stay_text_in_the_page_and_the_plot() {
    for (format, scripts) in [(Format::Html, 1), (Format::Svg, 0)] {
        let mut browser = Browser::showing(&called(hostile_profile()), format);
        let foreign = "[typeof owned, document.querySelectorAll('script, img, parsererror').length]";
        assert_eq!(browser.evaluate(foreign), json!(["undefined", scripts]));
        assert_eq!(browser.evaluate("document.documentElement.textContent.includes(`=cmd|'/c'!A1;=2<`)"), true);
        assert_eq!(browser.complaints(), [] as [&Value; 0]);
    }
}

#[test]
fn source_is_quoted_only_around_lines_that_still_match() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("app.c");
    let mut lines: Vec<_> = (1..=30).map(|number| format!("filler_{number}_;")).collect();
    lines[6] = "\tchecksum = crc32(block, size);".into();
    lines[7] = "if (a <b && c) return;".into();
    fs::write(&file, lines.join("\r\n")).unwrap();
    let page = rendered(&profile_of([run(1, &pipeline(file.to_str().unwrap()), 2e6)]), Format::Html);
    for shown in ["filler_3_", "filler_11_", "if (a &#60;b &#38;&#38; c)", "fsync(log);", "has changed"] {
        assert!(page.contains(shown), "no {shown}");
    }
    for hidden in ["filler_2_", "filler_12_", "filler_20_", "filler_21_"] {
        assert!(!page.contains(hidden), "{hidden}");
    }
}
