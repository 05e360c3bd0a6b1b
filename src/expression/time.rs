//! Timestamps and durations. There is no clock, so the same objects always give the same result.

use k8s_openapi::jiff::{SignedDuration, civil::DateTime};

use super::{
    budget::Budget,
    error::{Stop, failed},
    function::Function as F,
    value::{Evaluated, Value, mismatch},
};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const SECOND: i64 = 1_000_000_000;
/// In nanoseconds. Of two that begin alike, the longer comes first.
const UNITS: [(&str, i64); 8] = [
    ("ns", 1),
    ("us", 1000),
    ("µs", 1000),
    ("μs", 1000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("m", 60 * SECOND),
    ("h", 3600 * SECOND),
];
const OUT_OF_RANGE: Stop = failed("a function of time", "the result is out of range");

/// So long after `time`, in the years 1 to 9999 of UTC.
fn timestamp<'a>(time: DateTime, later: SignedDuration) -> Evaluated<'a> {
    time.checked_add(later).ok().filter(|time| time.year() >= 1).map(Value::Timestamp).ok_or(OUT_OF_RANGE)
}

/// Whether the text is as `shape`, in which `9` stands for any digit.
fn has_shape(text: &str, shape: &str) -> bool {
    let fits = |(c, wanted): (u8, u8)| if wanted == b'9' { c.is_ascii_digit() } else { c == wanted };
    text.len() == shape.len() && text.bytes().zip(shape.bytes()).all(fits)
}

/// Such as `+05:30`.
fn offset(text: &str) -> Option<SignedDuration> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (hours, minutes) = unsigned.split_once(':').filter(|_| has_shape(unsigned, "99:99"))?;
    let (hours, minutes) = (hours.parse::<i64>().ok()?, minutes.parse::<i64>().ok()?);
    let size = (hours < 24 && minutes < 60).then(|| SignedDuration::from_mins(60 * hours + minutes))?;
    Some(if text.starts_with('-') { -size } else { size })
}

/// RFC 3339. The library alone would take more forms than CEL does.
fn parse_timestamp(text: &str) -> Option<(DateTime, SignedDuration)> {
    let (local, zone) = text.split_at(text.rfind(['Z', '+', '-'])?);
    let (seconds, fraction) = local.split_once('.').unwrap_or((local, "0"));
    let is_valid = has_shape(seconds, "9999-99-99T99:99:99")
        && !seconds.ends_with("60")
        && fraction.bytes().all(|c| c.is_ascii_digit());
    let time = format!("{seconds}.{fraction:.9}").parse().ok().filter(|_| is_valid)?;
    Some((time, if zone == "Z" { SignedDuration::ZERO } else { offset(zone)? }))
}

/// Such as `1h30m` or `-1.5s`, in nanoseconds.
fn parse_duration(text: &str) -> Option<i64> {
    let (mut rest, mut total) = (text.strip_prefix(['+', '-']).unwrap_or(text), 0_i128);
    if rest.is_empty() || rest == "0" {
        return (rest == "0").then_some(0);
    }
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|c| !matches!(c, '0'..='9' | '.'))?);
        let (after, unit) = UNITS.iter().find_map(|(name, unit)| Some((after.strip_prefix(name)?, *unit)))?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let fraction = fraction.get(..18).unwrap_or(fraction);
        let scaled = [whole, fraction].concat().parse::<i128>().ok()?.checked_mul(unit.into())?;
        total = total.checked_add(scaled / 10_i128.pow(fraction.len().try_into().ok()?))?;
        rest = after;
    }
    (if text.starts_with('-') { -total } else { total }).try_into().ok()
}

/// The decimals of so many nanoseconds.
fn decimals(nanoseconds: u64) -> String {
    format!(".{nanoseconds:09}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

fn part<'a>(function: F, time: DateTime) -> Option<Value<'a>> {
    Some(Value::Int(match function {
        F::GetFullYear => time.year().into(),
        F::GetMonth => (time.month() - 1).into(),
        F::GetDayOfYear => (time.day_of_year() - 1).into(),
        F::GetDayOfMonth => (time.day() - 1).into(),
        F::GetDate => time.day().into(),
        F::GetDayOfWeek => time.weekday().to_sunday_zero_offset().into(),
        F::GetHours => time.hour().into(),
        F::GetMinutes => time.minute().into(),
        F::GetSeconds => time.second().into(),
        F::GetMilliseconds => time.millisecond().into(),
        _ => return None,
    }))
}

pub fn apply<'a>(function: F, operands: &[Value<'a>], budget: &mut Budget) -> Evaluated<'a> {
    use Value::{Duration, Int, Text, Timestamp};
    budget.steps(4)?;
    let (name, span) = (function.name(), SignedDuration::from_nanos);
    let duration = |nanoseconds: Option<i64>| nanoseconds.map(Duration).ok_or(OUT_OF_RANGE);
    match (function, operands) {
        (F::Timestamp, [same @ Timestamp(_)]) | (F::Duration, [same @ Duration(_)]) => Ok(same.clone()),
        (F::Timestamp, [Int(seconds)]) => timestamp(EPOCH, SignedDuration::from_secs(*seconds)),
        (F::Timestamp, [Text(text)]) => {
            let (time, offset) =
                parse_timestamp(text).ok_or(failed(name, "the text is not a time as RFC 3339 has it"))?;
            timestamp(time, -offset)
        }
        (F::Duration, [Text(text)]) => parse_duration(text)
            .map(Duration)
            .ok_or(failed(name, "the text is not a duration such as 1h30m, or too long")),
        (F::Int, [Timestamp(time)]) => {
            let since = time.duration_since(EPOCH);
            Ok(Int(since.as_secs() - i64::from(since.subsec_nanos() < 0)))
        }
        (F::Int, [Duration(nanoseconds)]) => Ok(Int(*nanoseconds)),
        (F::String, [Timestamp(time)]) => {
            Value::text(&format!("{time:.0}{}Z", decimals(time.subsec_nanosecond().unsigned_abs().into())), budget)
        }
        (F::String, [Duration(nanoseconds)]) => {
            let (sign, seconds) = (if *nanoseconds < 0 { "-" } else { "" }, (nanoseconds / SECOND).unsigned_abs());
            Value::text(&format!("{sign}{seconds}{}s", decimals((nanoseconds % SECOND).unsigned_abs())), budget)
        }
        (F::Add, [Timestamp(time), Duration(later)] | [Duration(later), Timestamp(time)]) => {
            timestamp(*time, span(*later))
        }
        (F::Subtract, [Timestamp(time), Duration(earlier)]) => timestamp(*time, -span(*earlier)),
        (F::Subtract, [Timestamp(a), Timestamp(b)]) => duration(a.duration_since(*b).as_nanos().try_into().ok()),
        (F::Add, [Duration(a), Duration(b)]) => duration(a.checked_add(*b)),
        (F::Subtract, [Duration(a), Duration(b)]) => duration(a.checked_sub(*b)),
        (F::GetHours, [Duration(length)]) => Ok(Int(length / SECOND / 3600)),
        (F::GetMinutes, [Duration(length)]) => Ok(Int(length / SECOND / 60)),
        (F::GetSeconds, [Duration(length)]) => Ok(Int(length / SECOND)),
        (F::GetMilliseconds, [Duration(length)]) => Ok(Int(length / 1_000_000)),
        (_, [Timestamp(time)]) => part(function, *time).ok_or_else(|| mismatch(name, operands)),
        (_, [Timestamp(time), Text(zone)]) if part(function, *time).is_some() => {
            let offset = if *zone == "UTC" { Some(SignedDuration::ZERO) } else { offset(zone) };
            let offset = offset.ok_or(failed(name, "a time zone must be UTC, or an offset such as +01:00"))?;
            time.checked_add(offset).ok().and_then(|local| part(function, local)).ok_or(OUT_OF_RANGE)
        }
        _ => Err(mismatch(name, operands)),
    }
}
