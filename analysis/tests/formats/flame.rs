//! The page's flame graph, in a real browser.

use crate::browser::Browser;
use crate::support::*;
use causal_analysis::render::Format;
use serde_json::{Value, json};

fn open() -> Browser {
    Browser::showing(&called(profile()), Format::Html)
}

/// An expression about `it`, the frame whose text starts so.
fn of_frame(browser: &mut Browser, name: &str, expression: &str) -> Value {
    let found =
        format!("[...document.querySelectorAll('#frames .frame')].find((it) => it.textContent.startsWith('{name}'))");
    browser.evaluate(&format!("{{ const it = {found}; it ? {expression} : null }}"))
}

fn width(browser: &mut Browser, name: &str) -> Value {
    of_frame(browser, name, "Math.round(100 * it.offsetWidth / it.parentElement.offsetWidth)")
}

fn focused(browser: &mut Browser) -> String {
    browser.evaluate("document.activeElement.firstChild.textContent").as_str().unwrap().into()
}

#[test]
fn width_is_time_and_colour_is_gain_at_any_width_of_the_window() {
    let mut browser = open();
    for pixels in [1200, 400] {
        browser.resize(pixels);
        assert_eq!(["main", "app.c:12", "app.c:7"].map(|name| width(&mut browser, name)), [100, 45, 25]);
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
    }
    let names = ["app.c:7", "app.c:21", "app.c:12", "app.c:25", "main"];
    let mut looks =
        names.map(|name| of_frame(&mut browser, name, "getComputedStyle(it).background").to_string()).to_vec();
    assert!(looks[4].contains("repeating-linear-gradient"), "{looks:?}");
    looks.sort();
    looks.dedup();
    assert_eq!(looks.len(), names.len());
    let label = of_frame(&mut browser, "app.c:7", "it.ariaLabel");
    assert!(
        label.as_str().unwrap().contains("25.0% of the time, 20.0% its own")
            && label.as_str().unwrap().ends_with("worth optimising"),
        "{label}"
    );
    assert!(of_frame(&mut browser, "main", "it.ariaLabel").as_str().unwrap().ends_with("not tried"));
}

#[test]
fn a_click_zooms_and_back_and_reload_keep_the_view() {
    let mut browser = open();
    browser.click(".frame", "decode");
    browser.reload();
    assert_eq!(
        ["app.c:7", "under 7", "app.c:12"].map(|name| width(&mut browser, name)),
        [json!(100), json!(20), Value::Null]
    );
    browser.evaluate("history.back()");
    browser.wait_for("document.getElementById('frames').textContent.includes('app.c:12')");
    assert_eq!(browser.complaints(), [] as [&Value; 0]);
}

#[test]
fn the_keyboard_searches_moves_and_zooms() {
    let mut browser = open();
    browser.tab_to("id == 'search'");
    browser.type_in("UNDER 2");
    assert_eq!(browser.texts("#frames .frame:not(.unmatched)"), ["under 21", "under 25"]);
    assert_eq!(browser.texts("#found"), ["5.0% of the time matches"]);

    browser.tab_to("matches('.frame')");
    ["ArrowDown"; 4].into_iter().for_each(|key| browser.press(key));
    assert_eq!(focused(&mut browser), "prefetch");
    ["ArrowRight", "ArrowRight", "ArrowLeft", "Enter"].into_iter().for_each(|key| browser.press(key));
    assert_eq!((focused(&mut browser), width(&mut browser, "decode")), ("decode".into(), json!(100)));
    ["Escape", "ArrowUp"].into_iter().for_each(|key| browser.press(key));
    assert_eq!((focused(&mut browser), width(&mut browser, "decode")), ("serve".into(), json!(25)));
}

#[test]
fn a_result_leads_to_its_callers_callees_and_lines() {
    let mut browser = open();
    browser.click(".ranking a", "Callers and callees");
    assert_eq!(browser.texts("#selection .name"), ["app.c:7", "decode", "under 7"]);
    browser.click("#selection a", "decode");
    assert_eq!(browser.texts("#selection h4"), ["Callers", "Lines", "Callees"]);
    assert_eq!(browser.texts("#selection .name"), ["decode", "serve", "app.c:7", "under 7"]);
    assert!(
        browser.texts("#selection p")[0].starts_with("25.0% of the time with what it calls, 20.0% in its own code")
    );
}

#[test]
fn the_terminal_gives_the_leaders_call_path() {
    let text = rendered(&called(profile()), Format::Text);
    assert!(text.lines().any(|line| ["main", "serve", "decode"].iter().all(|name| line.contains(name))), "{text}");
}
