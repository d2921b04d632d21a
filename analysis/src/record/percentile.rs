//! A percentile of latency, as users type it and as reports spell it.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// In thousandths of a percent. It is stored as it is shown: `p99`, `p99.9`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Percentile(u32);

impl Percentile {
    /// The median.
    pub const MEDIAN: Percentile = Percentile(50_000);
    /// The one that is reported unless another is asked for.
    pub const USUAL: Percentile = Percentile(99_000);

    /// The part of all requests that take longer.
    pub fn beyond(self) -> f64 {
        f64::from(100_000 - self.0) / 1e5
    }
}

impl FromStr for Percentile {
    type Err = String;

    fn from_str(text: &str) -> Result<Percentile, String> {
        let number = text.trim().trim_start_matches(['p', 'P']).trim_end_matches('%').trim_end().parse::<f64>().ok();
        let number = number.filter(|number| (1.0..=99.999).contains(number));
        let expected = || "expected a percentile from 1 to 99.999, such as 95 or 99.9".into();
        number.map(|number| Percentile((number * 1000.0).round() as u32)).ok_or_else(expected)
    }
}

impl fmt::Display for Percentile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "p{}", f64::from(self.0) / 1000.0)
    }
}

impl From<Percentile> for String {
    fn from(percentile: Percentile) -> String {
        percentile.to_string()
    }
}

impl TryFrom<String> for Percentile {
    type Error = String;

    fn try_from(text: String) -> Result<Percentile, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_read_as_people_type_it_and_a_fraction_is_refused() {
        let shown = |text: &str| text.parse::<Percentile>().ok().map(String::from);
        assert_eq!(["99", "p99", " P99 ", "99%", "99.0"].map(shown), [(); 5].map(|()| Some("p99".into())));
        assert_eq!(shown("99.9").as_deref(), Some("p99.9"));
        assert_eq!(["0.99", "100", "999", "nan", ""].map(shown), [const { None }; 5]);
    }
}
