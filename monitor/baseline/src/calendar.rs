//! The same local time on earlier days, through clock changes.

use std::ops::Range;

use chrono::{DateTime, Datelike, Days, Offset, TimeZone};
use chrono_tz::Tz;

use crate::settings::{DAY, MEMORY_DAYS};

/// A time zone from [`MEMORY_DAYS`] before some instant to as long after it, with one clock change at most.
#[derive(Clone, Copy)]
pub struct Calendar {
    /// The offset from UTC before the change, and from then on.
    offsets: [i64; 2],
    change: i64,
}

fn offset(zone: Tz, at: i64) -> i64 {
    let at = DateTime::from_timestamp(at, 0).unwrap_or_default();
    zone.offset_from_utc_datetime(&at.naive_utc()).fix().local_minus_utc().into()
}

impl Calendar {
    pub fn around(zone: Tz, at: i64) -> Self {
        let mut before = at - MEMORY_DAYS * DAY;
        let mut after = at;
        if offset(zone, before) == offset(zone, at) {
            before = at;
            after = at + MEMORY_DAYS * DAY;
        }
        let offsets = [offset(zone, before), offset(zone, after)];
        while offsets[0] != offsets[1] && after - before > 1 {
            let middle = before.midpoint(after);
            if offset(zone, middle) == offsets[0] {
                before = middle;
            } else {
                after = middle;
            }
        }
        Self { offsets, change: after }
    }

    fn offset(&self, at: i64) -> i64 {
        self.offsets[usize::from(at >= self.change)]
    }

    pub fn changes_within(&self, times: Range<i64>) -> bool {
        self.offsets[0] != self.offsets[1] && times.contains(&self.change)
    }

    /// How many days ago the same day of the last month was. The last days of a month are counted from its end.
    pub fn month_earlier(&self, at: i64) -> i64 {
        let date = DateTime::from_timestamp(at + self.offset(at), 0).unwrap_or_default().date_naive();
        let month = if date.day() > 25 { date } else { date - Days::new(date.day().into()) };
        month.num_days_in_month().into()
    }

    /// When the clock showed the same time, this many days earlier.
    pub fn earlier(&self, at: i64, days: i64) -> i64 {
        let then = at - days * DAY;
        then + self.offset(at) - self.offset(then)
    }

    /// Whether it was Saturday or Sunday this many days earlier.
    pub fn is_weekend(&self, at: i64, days_earlier: i64) -> bool {
        // 1970 began on a Thursday.
        let days_since_monday = ((at + self.offset(at)).div_euclid(DAY) - days_earlier + 3).rem_euclid(7);
        days_since_monday >= 5
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_earlier_day_has_the_same_local_time_across_a_clock_change() {
        let zone = chrono_tz::America::New_York;
        let at = |month, day| zone.with_ymd_and_hms(2026, month, day, 14, 0, 0).unwrap().timestamp();
        let calendar = Calendar::around(zone, at(3, 10));
        assert_eq!(calendar.earlier(at(3, 10), 1), at(3, 9));
        assert_eq!(calendar.earlier(at(3, 10), 7), at(3, 3));
        assert_eq!(Calendar::around(zone, at(10, 30)).earlier(at(11, 2), 7), at(10, 26));
        let weekends = [0, 1, 2, 3, 4].map(|days| calendar.is_weekend(at(3, 10), days));
        assert_eq!(weekends, [false, false, true, true, false]);
    }
}
