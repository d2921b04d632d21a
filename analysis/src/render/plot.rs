//! The leaders' curves as SVG or PNG: a grid of small charts on one scale for each progress point.
//!
//! The font is DejaVu Sans, embedded so that no system font is needed; `analysis/FONT-LICENSE` has its terms.

use super::curve::{Axis, outline};
use super::names::Names;
use super::section::{self, Section};
use super::terminal::{Ink, Terminal};
use super::{Failure, Style};
use crate::marks::MARKUP_MARK;
use crate::report::{CurvePoint, Finding, Report, Verdict};
use crate::words::{self, shorten};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::register_font;
use plotters::style::text_anchor::{HPos, Pos, VPos};

/// plotters rounds every coordinate to a whole pixel, so all sizes are for a drawing twice as large as it is shown.
const SCALE: u32 = 2;
const PANEL: (u32, u32) = (640, 520);
const MARGIN: u32 = 36;
const HEADING: u32 = 110;
const NOTE: u32 = 34;
const COLUMNS: usize = 3;
/// Past these a picture is too large to look at.
const MOST_SECTIONS: usize = 4;
const MOST_PANELS: usize = 30;

const FONT: &str = "DejaVu Sans, Verdana, sans-serif";
const TEXT: RGBColor = RGBColor(0x1b, 0x21, 0x28);
const MUTED: RGBColor = RGBColor(0x59, 0x63, 0x6e);
const GRID: RGBColor = RGBColor(0xe3, 0xe6, 0xea);
const HOT: RGBColor = RGBColor(0xb4, 0x4d, 0x05);

pub(super) fn svg(report: &Report, top: usize) -> Result<Vec<u8>, Failure> {
    let sheet = Sheet::new(report, top)?;
    let (width, height) = sheet.size();
    let mut text = String::new();
    sheet.draw(&SVGBackend::with_string(&mut text, (width, height)).into_drawing_area())?;
    let attributes = |scale| format!(r#"width="{}" height="{}""#, width / scale, height / scale);
    let text = text.replacen(&attributes(1), &attributes(SCALE), 1).replacen('>', &format!(">\n{MARKUP_MARK}"), 1);
    Ok(text.into_bytes())
}

pub(super) fn png(report: &Report, top: usize) -> Result<Vec<u8>, Failure> {
    let sheet = Sheet::new(report, top)?;
    let (width, height) = sheet.size();
    let mut pixels = vec![0; width as usize * height as usize * 3];
    sheet.draw(&BitMapBackend::with_buffer(&mut pixels, (width, height)).into_drawing_area())?;
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width, height);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels)?;
    writer.finish()?;
    Ok(bytes)
}

struct Sheet<'a> {
    names: Names<'a>,
    groups: Vec<(Section<'a>, Vec<(usize, &'a Finding)>)>,
    columns: usize,
    /// The lines at the foot.
    notes: Vec<String>,
}

type Area<B> = DrawingArea<B, Shift>;

impl<'a> Sheet<'a> {
    fn new(report: &'a Report, top: usize) -> Result<Sheet<'a>, Failure> {
        register_font(FONT, FontStyle::Normal, dejavu::sans::regular()).map_err(|_| "the embedded font is damaged")?;
        let limit = if top == 0 { MOST_PANELS } else { top.min(MOST_PANELS) };
        let with_panels = |section: Section<'a>| {
            let panels = section.top(limit);
            (section, panels)
        };
        let groups: Vec<_> = section::sections(report).into_iter().take(MOST_SECTIONS).map(with_panels).collect();
        let most = groups.iter().map(|(_, panels)| panels.len()).max().unwrap_or(0);
        let columns = if most == 4 { 2 } else { most.clamp(2, COLUMNS) };
        let mut notes = Terminal::new(&Style { width: 85, ..Style::default() });
        let legend = "Across: the target's time removed. Up: the program's gain. Band: 95% interval. Dots: measured.";
        notes.row(&[(Ink::PLAIN, if groups.is_empty() { "No results." } else { legend })]);
        for problem in report.problems.iter().take(MOST_SECTIONS) {
            notes.paragraph(0, Ink::PLAIN, &shorten(&words::printable(problem), 1000));
        }
        let notes = notes.finish().lines().map(String::from).collect();
        Ok(Sheet { names: Names::new(report), groups, columns, notes })
    }

    fn height_of(&self, panels: usize) -> u32 {
        HEADING + panels.div_ceil(self.columns) as u32 * PANEL.1
    }

    fn size(&self) -> (u32, u32) {
        let groups: u32 = self.groups.iter().map(|(_, panels)| self.height_of(panels.len())).sum();
        (self.columns as u32 * PANEL.0 + 2 * MARGIN, groups + self.notes.len() as u32 * NOTE + 2 * MARGIN)
    }

    fn draw<B: DrawingBackend<ErrorType: 'static>>(&self, area: &Area<B>) -> Result<(), Failure> {
        area.fill(&WHITE)?;
        let mut rest = area.margin(MARGIN, 0, MARGIN, MARGIN);
        for (section, panels) in &self.groups {
            let (group, below) = rest.split_vertically(self.height_of(panels.len()));
            rest = below;
            let (answer, details) = section.conclusion(&self.names);
            write(&group, (0, 0), 38, TEXT, &answer)?;
            let detail = details.first().filter(|_| section.leader().is_some());
            write(&group, (0, 48), 25, MUTED, &detail.cloned().unwrap_or_else(|| section.title()))?;
            let axis = Axis::shared(panels.iter().map(|&(_, finding)| finding));
            let cells =
                group.margin(HEADING, 0, 0, 0).split_evenly((panels.len().div_ceil(self.columns), self.columns));
            for (cell, &(rank, finding)) in cells.iter().zip(panels) {
                let cell = cell.margin(0, 0, 0, 24);
                self.caption(&cell, rank, finding)?;
                chart(&cell.margin(84, 44, 0, 0), finding, axis.covering(finding))?;
            }
        }
        for (line, note) in (0..).zip(&self.notes) {
            write(&rest, (0, line * NOTE as i32), 25, MUTED, note)?;
        }
        Ok(area.present()?)
    }

    fn caption<B: DrawingBackend<ErrorType: 'static>>(
        &self,
        cell: &Area<B>,
        rank: usize,
        finding: &Finding,
    ) -> Result<(), Failure> {
        write(cell, (0, 0), 30, TEXT, &format!("{rank}. {}", self.names.of(finding)))?;
        let gain = finding.headline.map(|point| format!(": {} at {}%", words::gain(&point), point.speedup));
        let verdict = format!("{}{}", words::verdict(finding.verdict), gain.unwrap_or_default());
        write(cell, (0, 40), 25, colour(finding.verdict), &verdict)?;
        if let Some(share) = finding.share {
            let style = (FONT, 25).into_font().color(&HOT).pos(Pos::new(HPos::Right, VPos::Top));
            cell.draw_text(&format!("{share:.0}% hot"), &style, (cell.dim_in_pixel().0 as i32 - 24, 40))?;
        }
        Ok(())
    }
}

/// One line of text, shortened until it fits the area.
fn write<B: DrawingBackend<ErrorType: 'static>>(
    area: &Area<B>,
    at: (i32, i32),
    size: u32,
    colour: RGBColor,
    text: &str,
) -> Result<(), Failure> {
    let style = (FONT, size).into_font().color(&colour);
    let mut columns = 200;
    while columns > 8 && area.estimate_text_size(&shorten(text, columns), &style)?.0 > area.dim_in_pixel().0 {
        columns = columns * 15 / 16;
    }
    Ok(area.draw_text(&shorten(text, columns), &style, at)?)
}

fn chart<B: DrawingBackend<ErrorType: 'static>>(area: &Area<B>, finding: &Finding, axis: Axis) -> Result<(), Failure> {
    let chart = ChartBuilder::on(area)
        .margin_left(76)
        .margin_right(28)
        .margin_bottom(36)
        .build_cartesian_2d(0.0..100.0, axis.low..axis.high)?;
    let plot = chart.plotting_area();
    let label = |across, up| (FONT, 23).into_font().color(&MUTED).pos(Pos::new(across, up));
    for gain in axis.ticks() {
        let ink = if gain == 0.0 { MUTED } else { GRID };
        plot.draw(&PathElement::new([(0.0, gain), (100.0, gain)], ink.stroke_width(1)))?;
        let text = Text::new(format!("{gain}%"), (-10, 0), label(HPos::Right, VPos::Center));
        plot.draw(&(EmptyElement::at((0.0, gain)) + text))?;
    }
    for speedup in [0.0, 25.0, 50.0, 75.0, 100.0] {
        let text = Text::new(format!("{speedup}%"), (0, 10), label(HPos::Center, VPos::Top));
        plot.draw(&(EmptyElement::at((speedup, axis.low)) + text))?;
    }

    let (ink, outline) = (colour(finding.verdict), outline(finding));
    if outline.is_empty() {
        return Ok(());
    }
    let at = |point: &CurvePoint, gain: f64| (f64::from(point.speedup), axis.clip(gain));
    let band = outline.iter().map(|p| at(p, p.high)).chain(outline.iter().rev().map(|p| at(p, p.low)));
    plot.draw(&Polygon::new(band.collect::<Vec<_>>(), ink.mix(0.18)))?;
    if let Some(knee) = finding.knee {
        plot.draw(&PathElement::new([(knee, axis.low), (knee, axis.high)], ink.mix(0.5).stroke_width(1)))?;
        let text = Text::new("knee", (8, 4), label(HPos::Left, VPos::Top));
        plot.draw(&(EmptyElement::at((knee, axis.high)) + text))?;
    }
    plot.draw(&PathElement::new(outline.iter().map(|p| at(p, p.gain)).collect::<Vec<_>>(), ink.stroke_width(4)))?;
    for point in outline[1..].iter().filter(|point| axis.holds(point.measured)) {
        plot.draw(&Circle::new(at(point, point.measured), 6, ink.filled()))?;
    }
    Ok(())
}

fn colour(verdict: Verdict) -> RGBColor {
    match verdict {
        Verdict::WorthOptimising => RGBColor(0x0a, 0x73, 0x58),
        Verdict::Harmful => RGBColor(0xbd, 0x25, 0x42),
        Verdict::Paced | Verdict::Withheld => RGBColor(0x70, 0x48, 0xb8),
        Verdict::SmallGain => RGBColor(0x4f, 0x7f, 0x6a),
        Verdict::NoEffect => RGBColor(0x3f, 0x62, 0x8f),
        Verdict::NotEnoughData => RGBColor(0x66, 0x6d, 0x75),
    }
}
