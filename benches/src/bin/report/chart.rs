//! The headline ratios as bars on a logarithmic scale, which grow from 1 so that a loss points left.

use crate::Row;

const WIDTH: f64 = 960.0;
const TOP: f64 = 78.0;
const ROW: f64 = 34.0;
const COLOURS: [(&str, &str); 2] = [("#1b6ca8", "1 thread"), ("#e08a1e", "2 threads, one limiter")];

fn x(ratio: f64) -> f64 {
    345.0 + 66.0 * ratio.log2()
}

pub fn draw(rows: &[Row]) -> String {
    let rows: Vec<(&Row, [f64; 2])> = rows
        .iter()
        .filter(|row| row.job.rivals > 0)
        .map(|row| (row, row.ratios(1..=row.job.rivals).map(|ratio| ratio.median)))
        .collect();
    let bottom = TOP + ROW * rows.len() as f64;
    let mut parts = vec![
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {0}" width="{WIDTH}" height="{0}" font-family="sans-serif" font-size="12">"#, bottom + 30.0),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        r#"<text x="16" y="28" font-size="16" font-weight="bold">The peer's time over catraca's: above 1, catraca is faster</text>"#.to_owned(),
    ];
    for (left, (colour, name)) in [16, 110].into_iter().zip(COLOURS) {
        parts.push(format!(r#"<rect x="{left}" y="43" width="12" height="12" fill="{colour}"/><text x="{}" y="54">{name}</text>"#, left + 18));
    }
    for tick in [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0] {
        let (x, colour) = (x(tick), if tick == 1.0 { "#333" } else { "#ddd" });
        parts.push(format!(r#"<path d="M{x} {}V{bottom}" stroke="{colour}"/><text x="{x}" y="{}" text-anchor="middle">{tick}×</text>"#, TOP - 6.0, bottom + 16.0));
    }
    for (at, (row, ratios)) in rows.into_iter().enumerate() {
        let y = TOP + ROW * at as f64;
        parts.push(format!(r##"<text x="16" y="{}">{}</text><text x="16" y="{}" font-size="10" fill="#666">against {}</text>"##, y + 11.0, row.job.name, y + 23.0, row.rivals()));
        for ((y, ratio), (colour, _)) in [y, y + 13.0].into_iter().zip(ratios).zip(COLOURS) {
            let (left, right) = (x(ratio.min(1.0)), x(ratio.max(1.0)));
            parts.push(format!(r#"<rect x="{left:.1}" y="{y}" width="{:.1}" height="12" fill="{colour}"/><text x="{:.1}" y="{}" font-size="11">{ratio:.2}</text>"#, right - left, right + 4.0, y + 10.0));
        }
    }
    parts.join("\n") + "\n</svg>\n"
}
