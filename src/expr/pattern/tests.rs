use proptest::prelude::*;

use super::json_path::{JsonPath, document};
use super::{DatePattern, Like, PatternSyntax, Regex};
use crate::value::{Timestamp, Zone};

/// Text made of pieces that mean something in a pattern language.
fn soup(pieces: &'static str) -> impl Strategy<Value = String> {
    prop::collection::vec(
        prop::sample::select(pieces.split('·').collect::<Vec<_>>()),
        0..9,
    )
    .prop_map(|pieces| pieces.concat())
}

fn like_by_definition(text: &[char], pattern: &[char]) -> bool {
    match pattern {
        [] => text.is_empty(),
        ['%', rest @ ..] => {
            (0..=text.len()).any(|skipped| like_by_definition(&text[skipped..], rest))
        }
        [first, rest @ ..] => {
            text.first()
                .is_some_and(|next| *first == '_' || first == next)
                && like_by_definition(&text[1..], rest)
        }
    }
}

proptest! {
    #![proptest_config(crate::value::tests::seeded())]

    #[test]
    fn a_time_written_by_a_pattern_reads_back(day in -719_162..2_932_896, millis in 0..86_400_000_i64, modern: bool) {
        let time = Timestamp::new(day, millis * 1_000_000);
        for pattern in ["yyyy-MM-dd HH:mm:ss.SSS", "yyyyMMddHHmmssSSS", "EEE, d MMMM yyyy h:m:s.SSS a", "DDD/yyyy kk'h'mm:ss,SSS"] {
            let pattern = DatePattern::for_reading(pattern, if modern { PatternSyntax::Modern } else { PatternSyntax::Legacy }).unwrap();
            let mut text = Vec::new();
            pattern.write(time, Zone::UTC, &mut text);
            prop_assert_eq!(pattern.read(str::from_utf8(&text).unwrap()), Ok(Some((time, None))));
        }
    }

    #[test]
    fn like_agrees_with_its_definition(text in "[abé.]{0,6}", pattern in "[abé.%_]{0,5}") {
        let wanted = like_by_definition(&Vec::from_iter(text.chars()), &Vec::from_iter(pattern.chars()));
        prop_assert_eq!(Like::new(&pattern, None).unwrap().matches(&text), Ok(wanted));
    }

    #[test]
    fn a_date_pattern_writes_text_and_reads_only_times_in_range(
        pattern in soup("y·yy·M·MMM·d·D·H·h·a·S·n·E·Q·G·X·z·Z·w·[·]·'·-·é"),
        text in soup("0·1·12·24·999999999·Jan·PM·Z·+08:00·-·é· "),
        modern: bool,
    ) {
        if let Ok(pattern) = DatePattern::new(&pattern, if modern { PatternSyntax::Modern } else { PatternSyntax::Legacy }) {
            let mut written = Vec::new();
            pattern.write(Timestamp::from_millis(-1), Zone::Fixed(-5400), &mut written);
            prop_assert!(str::from_utf8(&written).is_ok());
            prop_assert!(pattern.read(&text).ok().flatten().is_none_or(|(time, _)| time.checked().is_ok()));
        }
    }

    #[test]
    fn a_regular_expression_matches_whole_characters_in_order(
        pattern in soup(r"a·é·.·*·+·?·(·)·(?i·(?=·(?<=·:·[·]·^·$·-·&·|·{·}·\·\1·\b·\d·\Q·\E·\p·\x·\uD83D·\0·\c·\K"),
        text in "[aé😀1\n]{0,5}",
    ) {
        if let Ok(regex) = Regex::new(&pattern) {
            let mut end = 0;
            for found in regex.matches(&text).flatten() {
                prop_assert!(found.start >= end && text.get(found.clone()).is_some());
                end = found.end;
            }
        }
    }

    #[test]
    fn a_json_path_selects_json(path in soup(r"$·.·..·a·é·*·[·]·[0]·-1·:·,·'·\·[?(@·)]·==·!·&&·(·).length()")) {
        if let Ok(path) = JsonPath::new(&path) && let Ok(Some(found)) = path.find(r#"{"a":[1,{"é":null},[]],"é":"x"}"#) {
            prop_assert_eq!(document(&found), Some(&*found));
        }
    }
}
