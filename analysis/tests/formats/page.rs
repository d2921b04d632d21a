//! The HTML report, in a real browser.

use crate::browser::Browser;
use crate::support::*;
use causal_analysis::record::Profile;
use causal_analysis::render::Format;
use serde_json::{Value, json};
use std::fs;

const SHOWN: &str = "document.querySelector('.panel:not([hidden])')";

fn open(profile: &Profile, format: Format) -> Browser {
    let suffix = if format == Format::Svg { ".svg" } else { ".html" };
    let page = tempfile::Builder::new().suffix(suffix).tempfile().unwrap();
    fs::write(&page, rendered(profile, format)).unwrap();
    let mut browser = Browser::start();
    browser.open(page.path());
    browser
}

fn ranking(browser: &mut Browser) -> Value {
    browser.evaluate(&format!("[...{SHOWN}.querySelectorAll('.ranking .name')].map((name) => name.textContent)"))
}

fn tab_to(browser: &mut Browser, condition: &str) {
    let reached = (0..30).any(|_| {
        browser.press("Tab");
        browser.evaluate(&format!("document.activeElement.{condition}")) == true
    });
    assert!(reached, "the keyboard cannot reach {condition}");
}

#[test]
fn the_page_answers_offline_and_works_from_the_keyboard() {
    let mut browser = open(&profile(), Format::Html);
    let text = browser.evaluate("document.body.innerText");
    let parts = ["Optimise app.c:7.", "app.c:12 is hotter", "launched from app.c:30", "75% waiting", "4242", "decoder"];
    for part in parts.into_iter().chain(["steady", "Lost samples", "Stolen time", "perf", "knee"]) {
        assert!(text.as_str().unwrap().contains(part), "no {part} in {text}");
    }
    assert_eq!(browser.evaluate(&format!("{SHOWN}.querySelector('.card').querySelectorAll('circle').length")), 5);

    tab_to(&mut browser, "name == 'point'");
    browser.press("ArrowRight");
    browser.wait_for(&format!("{SHOWN}.innerText.startsWith('Latency of \"request\"')"));
    assert_eq!(ranking(&mut browser)[0], "app.c:7");

    tab_to(&mut browser, "textContent == 'Hot'");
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
fn the_page_follows_the_systems_theme_until_told_otherwise_and_fits_a_phone() {
    let mut browser = open(&profile(), Format::Html);
    let is_dark = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]) < 64";
    for scheme in ["light", "dark"] {
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        browser.call("Emulation.setEmulatedMedia", features);
        assert_eq!(browser.evaluate(is_dark), scheme == "dark");
    }
    tab_to(&mut browser, "id == 'theme'");
    browser.press("Enter");
    assert_eq!(browser.evaluate(is_dark), false);

    let phone = json!({ "width": 380, "height": 700, "deviceScaleFactor": 1, "mobile": false });
    browser.call("Emulation.setDeviceMetricsOverride", phone);
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
}

#[test]
fn a_long_ranking_is_folded_until_asked_for() {
    let cold = |number| -> Truth { (line("/src/app.c", number, "f", "g();"), 0.01, |_| 0.0) };
    let mut browser = open(&profile_of([run(1, &(1..=30).map(cold).collect::<Vec<_>>(), 2e6)]), Format::Html);
    let rows = format!("[...{SHOWN}.querySelectorAll('.ranking tbody tr')].filter((row) => row.offsetHeight).length");
    assert_eq!(browser.evaluate(&rows), 12);
    tab_to(&mut browser, "className == 'unfold'");
    browser.press("Enter");
    assert_eq!(browser.evaluate(&rows), 30);
}

#[test]
fn hostile_names_stay_text_in_the_page_and_the_plot() {
    for (format, scripts) in [(Format::Html, 1), (Format::Svg, 0)] {
        let mut browser = open(&hostile_profile(), format);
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
