//! Line plots from 0 to 1 on both axes, as SVG.

use html_escape::encode_text;

const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#555555"];
const SIDE: f64 = 300.0;

pub(super) type Line<'a> = (&'a str, Vec<[f64; 2]>);

/// `marked` is the point that the settings in use give.
pub(super) fn plot(across: &str, up: &str, lines: &[Line], marked: Option<[f64; 2]>) -> String {
    let place = |[x, y]: [f64; 2]| (x * SIDE, (1.0 - y) * SIDE);
    let mut svg = format!(r#"<figure><svg viewBox="-50 -10 365 355" role="img" aria-label="{up} against {across}">"#);
    for share in [0.0, 0.2, 0.4, 0.6, 0.8, 1.0] {
        let (x, y) = place([share; 2]);
        svg += &format!(
            r##"<path d="M{x:.0} 0V{SIDE}M0 {y:.0}H{SIDE}" stroke="#ddd"/>
            <text x="{x:.0}" y="317">{share}</text><text x="-16" y="{y:.0}" dy="4">{share}</text>"##
        );
    }
    svg +=
        &format!(r#"<text x="150" y="338">{across}</text><text transform="rotate(-90)" x="-150" y="-36">{up}</text>"#);
    let mut legend = String::new();
    for ((name, points), colour) in lines.iter().zip(COLOURS.iter().cycle()) {
        let points: String = points.iter().map(|&point| place(point)).map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
        svg += &format!(r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>"#);
        legend += &format!(r#"<b style="color:{colour}">― {}</b> "#, encode_text(name));
    }
    if let Some((x, y)) = marked.map(place) {
        svg += &format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="4"/>"#);
        legend += "● in use";
    }
    format!("{svg}</svg><figcaption>{legend}</figcaption></figure>")
}
