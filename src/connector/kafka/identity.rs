//! What is stored with each committed offset: the job that it belongs to, and the id of the topic that it counts in.
//! `docs/delivery.md` describes the format.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const VERSION: u32 = 1;
/// These two keep the metadata under 600 bytes. A broker takes 4,096, and one commit carries it for many partitions.
const MAX_STORED_KEYS: usize = 32;
const MAX_LABEL_BYTES: usize = 120;

/// Tells a job from other jobs, and not from its own earlier and later versions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobIdentity {
    /// Names the job to people, and is never compared.
    #[serde(rename = "job")]
    label: String,
    /// Digests of what the job writes.
    keys: BTreeSet<String>,
}

impl JobIdentity {
    /// Two jobs are the same if they have one of their `keys` in common.
    pub fn new(label: &str, keys: &[String]) -> Self {
        let label = label.replace(
            |character: char| character.is_control() || "\"\\".contains(character),
            " ",
        );
        let digest = |key: &String| URL_SAFE_NO_PAD.encode(&Sha256::digest(key)[..6]);
        Self {
            label: match label.floor_char_boundary(MAX_LABEL_BYTES) {
                end if end < label.len() => format!("{}…", &label[..end]),
                _ => label,
            },
            keys: keys.iter().map(digest).collect(),
        }
    }

    pub fn is_same_job(&self, other: &Self) -> bool {
        !self.keys.is_disjoint(&other.keys)
    }
}

impl fmt::Display for JobIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}

/// A topic that is deleted and created again keeps its name, and gets another id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicId(String);

/// The topics that exist. Brokers older than Kafka 2.8 give them no id.
pub type TopicIds = BTreeMap<Arc<str>, Option<TopicId>>;

impl TopicId {
    /// Written as `kafka-topics --describe` shows it. Zero stands for no id.
    pub fn new(bits: u128) -> Option<Self> {
        (bits != 0).then(|| Self(URL_SAFE_NO_PAD.encode(bits.to_be_bytes())))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether both ids are known, and differ.
    pub fn has_changed(old: Option<&Self>, new: Option<&Self>) -> bool {
        old.zip(new).is_some_and(|(old, new)| old != new)
    }
}

/// A later version may add fields, and keeps the meaning of these.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OffsetMetadata {
    #[serde(rename = "enrichd")]
    version: u32,
    #[serde(flatten)]
    pub owner: JobIdentity,
    pub topic_id: Option<TopicId>,
    /// How many of the records just before the offset were bad.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub bad_in_a_row: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl OffsetMetadata {
    pub fn new(job: &JobIdentity, topic_id: Option<&TopicId>) -> Self {
        Self {
            version: VERSION,
            owner: JobIdentity {
                label: job.label.clone(),
                keys: job.keys.iter().take(MAX_STORED_KEYS).cloned().collect(),
            },
            topic_id: topic_id.cloned(),
            bad_in_a_row: 0,
        }
    }

    /// None for no metadata, and for that of other programs.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        // A tool that copies offsets with Confluent's Python client adds a NUL.
        let bytes = bytes.strip_suffix(b"\0").unwrap_or(bytes);
        serde_json::from_slice(bytes).ok()
    }

    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("it holds only text and numbers")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_of_version_1_stays_as_it_is() {
        let job = JobIdentity::new("writes topic out", &["topic out".into()]);
        let metadata = OffsetMetadata::new(&job, TopicId::new(1).as_ref());
        let stored = r#"{"enrichd":1,"job":"writes topic out","keys":["VgwrkgG1"],"topic_id":"AAAAAAAAAAAAAAAAAAAAAQ"}"#;
        assert_eq!(metadata.encode(), stored);
        assert_eq!(OffsetMetadata::parse(stored.as_bytes()), Some(metadata));
    }

    #[test]
    fn a_later_version_still_names_its_owner_and_foreign_metadata_names_none() {
        let later = br#"{"enrichd":2,"job":"j","keys":["k"],"topic_id":null,"more":[1.5]}"#;
        assert_eq!(OffsetMetadata::parse(later).unwrap().owner.label, "j");
        for foreign in [
            &b""[..],
            b"\xff\x00",
            b"AQAAAX",
            br#"{"job":"j","keys":[]}"#,
        ] {
            assert_eq!(OffsetMetadata::parse(foreign), None);
        }
    }

    #[test]
    fn a_job_with_a_thousand_sinks_has_short_metadata_and_knows_itself() {
        let keys: Vec<_> = (0..1000).map(|n| format!("table 表\"\n{n}")).collect();
        let job = JobIdentity::new(&keys.join(", "), &keys);
        let mut metadata = OffsetMetadata::new(&job, TopicId::new(1).as_ref());
        metadata.bad_in_a_row = u64::MAX;
        let stored = metadata.encode();
        assert!(stored.len() < 600, "{}", stored.len());
        assert!(job.is_same_job(&OffsetMetadata::parse(stored.as_bytes()).unwrap().owner));
    }
}
