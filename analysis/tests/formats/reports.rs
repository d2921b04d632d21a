//! The terminal, CSV, JSON, plots and the trace.

use crate::support::*;
use causal_analysis::estimate::analyse;
use causal_analysis::record::{Experiment, Profile};
use causal_analysis::render::{Format, Style, render};
use causal_analysis::report::Verdict;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

pub const TEXTUAL: [Format; 7] =
    [Format::Text, Format::Json, Format::Csv, Format::Svg, Format::Html, Format::Coz, Format::Trace];

fn text(profile: &Profile, style: Style) -> String {
    String::from_utf8(render(profile, &analyse(profile), Format::Text, &style).unwrap()).unwrap()
}

fn row<'a>(text: &'a str, target: &str) -> &'a str {
    let is_row = |line: &&str| line.split_whitespace().nth(1) == Some(target) && line.starts_with(' ');
    text.lines().find(is_row).unwrap_or_else(|| panic!("no row for {target} in\n{text}"))
}

#[test]
fn the_terminal_puts_hot_beside_matters() {
    let text = rendered(&profile(), Format::Text);
    let words: Vec<_> = row(&text, "app.c:7").split_whitespace().collect();
    assert!((words[0], words[2]) == ("1", "25.0%") && text.contains("Hot  Matters at 50%"), "{text}");
    assert!((words[3].trim_end_matches('%').parse::<f64>().unwrap() - 30.0).abs() < 1.0);
    assert!(words[7].ends_with('█') && words[8..] == ["worth", "optimising"]);
    assert!(row(&text, "app.c:12").contains("45.0%") && row(&text, "app.c:12").ends_with("no effect"));
    assert!(row(&text, "app.c:25").ends_with("harmful"));
    let flowing = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "in decode: checksum = crc32(block, size);",
        "app.c:12 is hotter, with 45.0% of the samples, but speeding it up has no effect.",
        "25% computing and 75% waiting",
        "something else limits you",
        "launched from app.c:30",
        "The host waited 1.25 s",
        "frame: phase steady",
        "4242 io.c:9 flush",
        "thread 412 decoder",
        "17 lost",
    ] {
        assert!(flowing.contains(part), "no {part} in\n{text}");
    }
}

#[test]
fn the_terminal_report_fits_its_width_and_colour_adds_only_colour() {
    let mut truths = pipeline("/src/一个很长的文件名字_with_a_long_name.c");
    truths[4].0.target.name = "void kernel<std::vector<float>, 4> ".repeat(9);
    let profile = profile_of([run(1, &truths, 2e6)]);
    for width in [60, 72, 80, 100, 140] {
        let plain = text(&profile, Style { colour: false, width, top: 10 });
        assert!(plain.lines().all(|line| line.width() <= width), "{width}:\n{plain}");
        let coloured = text(&profile, Style { colour: true, width, top: 10 });
        let stripped: String =
            format!("m{coloured}").split('\x1b').map(|part| part.split_once('m').unwrap().1).collect();
        assert!(coloured != plain && stripped == plain);
    }
}

#[test]
fn a_short_list_still_shows_the_hottest_target() {
    let text = text(&profile(), Style { top: 2, ..Style::default() });
    assert!(row(&text, "app.c:12").ends_with("no effect") && text.contains("3 more targets"), "{text}");
}

#[test]
fn files_of_one_name_keep_enough_folders_to_differ() {
    let truths: [Truth; 2] =
        [(line("/src/net/mod.rs", 7, "f", ""), 0.5, |s| s / 2.0), (line("/src/disk/mod.rs", 7, "g", ""), 0.5, |_| 0.0)];
    let text = rendered(&profile_of([run(1, &truths, 2e6)]), Format::Text);
    assert!(row(&text, "net/mod.rs:7").ends_with("optimising") && row(&text, "disk/mod.rs:7").ends_with("effect"));
}

#[test]
fn no_curve_is_drawn_past_its_data() {
    let mut profile = profile();
    profile.runs[0].experiments.retain(|experiment| experiment.speedup <= 50);
    let bars = row(&rendered(&profile, Format::Text), "app.c:7").chars().filter(|c| ('▁'..='█').contains(c)).count();
    assert!(bars == 10 && rendered(&profile, Format::Text).contains("0 to 50%"));
    // One other target went on, and sets the scale.
    let is_further = |experiment: &Experiment| experiment.speedup > 50 && experiment.target.name.ends_with(":12");
    profile.runs[0].experiments = crate::support::profile().runs.remove(0).experiments;
    profile.runs[0].experiments.retain(|experiment| experiment.speedup <= 50 || is_further(experiment));
    let page = rendered(&profile, Format::Html);
    let page = page.split("id=\"curve-").nth(1).unwrap();
    let shapes = page.split(" points=\"").skip(1).map(|rest| rest.split_once('"').unwrap().0);
    let across = shapes.flat_map(str::split_whitespace).map(|pair| pair.split_once(',').unwrap().0.parse().unwrap());
    let halfway = 46.0 + 276.0 / 2.0;
    assert_eq!(across.fold(0.0, f64::max), halfway);
}

#[test]
fn a_paced_result_quotes_no_gain_anywhere() {
    let profile = profile();
    let mut report = analyse(&profile);
    for finding in &mut report.results {
        (finding.verdict, finding.curve, finding.headline, finding.knee) = (Verdict::Paced, Vec::new(), None, None);
    }
    let shown = |format| String::from_utf8(render(&profile, &report, format, &Style::default()).unwrap()).unwrap();
    for format in [Format::Text, Format::Html, Format::Svg] {
        assert!(shown(format).contains("Real time seems to set the pace.") && !shown(format).contains("at 50%"));
    }
    assert_eq!(shown(Format::Csv).matches("\"paced\",\"\",\"\",").count(), 10);
    assert!(shown(Format::Coz).contains("speedup=0.00") && !shown(Format::Coz).contains("speedup=0.50"));
}

#[test]
fn no_format_lets_a_control_character_through() {
    for format in TEXTUAL {
        let text = rendered(&hostile_profile(), format);
        let allowed = |c: char| c == '\n' || c == '\t' && format == Format::Coz;
        assert!(text.contains("=cmd"), "{format:?}");
        assert_eq!(text.chars().find(|&c| (c.is_control() || c == '\u{202e}') && !allowed(c)), None, "{format:?}");
    }
    let json: Value = serde_json::from_str(&rendered(&hostile_profile(), Format::Json)).unwrap();
    assert_eq!(json["results"][0]["function"], HOSTILE);
}

#[test]
fn csv_has_a_row_per_point_and_no_formula() {
    let text = rendered(&hostile_profile(), Format::Csv);
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 2 * 5 * 6);
    for cell in rows.iter().flatten() {
        assert!(cell.parse::<f64>().is_ok() || !cell.starts_with(['=', '+', '-', '@']), "{cell}");
    }
    assert!(rows[0][1].starts_with("'=cmd") && rows.iter().any(|row| row[7].starts_with('-')));
    assert_eq!((&reader.headers().unwrap()[7], &rows[3][6]), ("gain", "50"));
    assert!((rows[3][7].parse::<f64>().unwrap() - 30.0).abs() < 1.0);
}

#[test]
fn the_png_has_curves_and_text_without_a_system_font() {
    let profile = hostile_profile();
    let bytes = render(&profile, &analyse(&profile), Format::Png, &Style { top: 1, ..Style::default() }).unwrap();
    let mut reader = png::Decoder::new(std::io::Cursor::new(bytes)).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let width = reader.next_frame(&mut pixels).unwrap().width as usize;
    let (pixels, _) = pixels.as_chunks::<3>();
    assert!(pixels[..width * 80].iter().filter(|pixel| pixel[0] < 80).count() > 500, "no title");
    assert!(pixels.iter().filter(|pixel| **pixel == [0x0a, 0x73, 0x58]).count() > 500, "no curve");
}

#[test]
fn the_trace_has_experiments_rates_and_annotations_that_never_overlap() {
    let profile = profile_of([1, 2].map(|id| run(id, &pipeline("/src/app.c"), 2e6)));
    let trace: Value = serde_json::from_str(&rendered(&profile, Format::Trace)).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let of_phase = |phase: &'static str| events.iter().filter(move |event| event["ph"] == phase);
    let slices: Vec<_> = of_phase("X").collect();
    assert_eq!(
        (slices.len(), &slices[0]["name"], &slices[1]["name"]),
        (400, &"baseline".into(), &"50% /src/app.c:7".into())
    );
    for [first, second] in slices.array_windows() {
        let gap = second["ts"].as_f64().unwrap() - first["ts"].as_f64().unwrap() - first["dur"].as_f64().unwrap();
        assert!((0.0..=1e6).contains(&gap), "{first} {second}");
    }
    let counter = |point: &str, key: &str| {
        of_phase("C").filter(|event| event["name"] == point).find_map(|event| event["args"][key].as_f64()).unwrap()
    };
    assert!((counter("frame", "per virtual s") - 500.0).abs() < 10.0);
    assert!((counter("request", "latency, ms") - 5.0).abs() < 0.1);
    assert_eq!(counter("frame", "queue"), 0.0);
    assert_eq!(of_phase("i").filter(|event| event["args"]["phase"] == "steady").count(), 400);
}

#[test]
fn a_profile_without_results_says_so_and_shows_where_the_time_went() {
    let mut profile = profile();
    profile.runs[0].experiments.clear();
    for format in [Format::Text, Format::Html] {
        let text = rendered(&profile, format);
        assert!(text.contains("No results") && text.contains("app.c:12") && text.contains("45.0%"), "{text}");
    }
    assert!(rendered(&Profile::default(), Format::Svg).contains("No results"));
}
