//! The one rule for matching names: the exact spelling, or else one that differs only in letter case.

/// The name's characters with letter case taken out.
pub fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars().flat_map(char::to_lowercase)
}

/// Whether two names are the same but for letter case.
#[inline]
pub fn alike(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || folded(a).eq(folded(b))
}

/// The candidates that have `name` exactly, or else in another letter case.
pub fn matching<'a, T>(
    name: &str,
    candidates: impl Iterator<Item = (&'a str, T)>,
) -> Vec<(&'a str, T)> {
    let mut found: Vec<_> = candidates
        .filter(|(candidate, _)| alike(candidate, name))
        .collect();
    if found.iter().any(|(candidate, _)| *candidate == name) {
        found.retain(|(candidate, _)| *candidate == name);
    }
    found
}

/// The place of the one among `names` that `name` means.
pub fn position<'a>(name: &str, names: impl Iterator<Item = &'a str>) -> Option<usize> {
    match matching(name, names.zip(0..))[..] {
        [(_, index)] => Some(index),
        _ => None,
    }
}
