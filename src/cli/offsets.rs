//! `enrichd offsets`.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::exit::{Exit, clean};
use super::{JobArgs, OutputArgs, print};
use crate::connector::kafka::{
    GroupMarks, GroupOffsets, JobIdentity, MarkMove, PartitionOffsets, Position,
};
use crate::connector::mysql::source::{Move, MySqlSource};
use crate::delivery::Partition;
use crate::error::ServiceError;
use crate::settings::ConfigError;
use crate::value::{Zone, time};

const FORMS: &str = "give earliest, latest, a time such as '2024-05-01 08:00:00' or '2024-05-01T08:00:00Z', \
                     PARTITION:OFFSET or TOPIC:PARTITION:OFFSET";

const LOG_FORMS: &str = "give initial, initial:DATABASE.TABLE, next, earliest, latest, a time, FILE:POSITION or a set of GTIDs";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// Move the offsets of the stopped group: earliest, latest, a TIME (in the job's zone unless it has one, or in
    /// milliseconds since 1970), or [TOPIC:]PARTITION:OFFSET. Of several, a later one wins. For MySQL, in place of
    /// the last: FILE:POSITION, GTIDs, next, initial or initial:DATABASE.TABLE
    #[arg(long, value_name = "WHERE", value_delimiter = ',')]
    to: Vec<String>,
    /// Whether exactly-once sinks write the records from --to up to their marks again (rewind) or skip them (keep).
    /// By default a move back rewinds, and a move forward keeps
    #[arg(long, requires = "to", value_parser = ["rewind", "keep"])]
    marks: Option<String>,
    /// Make this job the owner of the stopped group, which belongs to a different job
    #[arg(long)]
    take_over: bool,
}

enum Target {
    All(Position),
    One {
        topic: Option<String>,
        number: i32,
        offset: i64,
    },
}

struct View {
    group: GroupOffsets,
    other_owner: Option<JobIdentity>,
    partition_offsets: BTreeMap<Partition, PartitionOffsets>,
    moves: BTreeMap<Partition, i64>,
    marks: GroupMarks,
    /// As they are after the move.
    moved_marks: GroupMarks,
}

pub fn offsets(args: Args) -> Result<(), Exit> {
    let mut job = args.job.load(&OutputArgs::default())?;
    let sinks = job.sinks()?;
    if let Some(source) = job.mysql_source(&sinks)? {
        return log_position(&source, &args, job.daemon.zone);
    }
    job.name_sinks_to_groups(&sinks)?;
    let parse = |text: &String| {
        Target::parse(text.trim(), job.daemon.zone)
            .ok_or_else(|| ConfigError::new(format!("--to cannot be `{text}`")).help(FORMS))
    };
    let targets: Vec<_> = args.to.iter().map(parse).collect::<Result<_, _>>()?;
    let identity = job.identity()?;
    let mut views = Vec::new();
    let mut unread_marks = None;
    for group in &job.groups {
        group.id()?;
        let group = group.offsets(&identity)?;
        let other_owner = group.other_owner()?;
        if let Some(owner) = &other_owner
            && !targets.is_empty()
            && !args.take_over
        {
            return Err(group.refusal(owner).into());
        }
        let marks = match group.marks() {
            // The lag is still worth seeing while a database is away.
            Err(error) if targets.is_empty() => {
                unread_marks = Some(error);
                GroupMarks::default()
            }
            marks => marks?,
        };
        views.push(View {
            marks,
            moved_marks: GroupMarks::default(),
            other_owner,
            partition_offsets: group.partition_offsets()?,
            moves: BTreeMap::new(),
            group,
        });
    }
    // Nothing moves until every target has been found good.
    targets
        .iter()
        .try_for_each(|target| target.plan_moves(&mut views))?;
    let wish = args.marks.map(|wish| match wish.as_str() {
        "keep" => MarkMove::Keep,
        _ => MarkMove::Rewind,
    });
    for view in &mut views {
        view.moved_marks = view.group.plan_marks(&view.marks, &view.moves, wish)?;
    }
    for view in &views {
        if args.take_over {
            view.group.take_over()?;
        }
        view.group
            .move_to(&view.moves, &view.marks, &view.moved_marks)?;
        print(&view.table())?;
        if let Some(owner) = &view.other_owner {
            let relation = if args.take_over {
                "was taken over from"
            } else {
                "belongs to"
            };
            print(&format!(
                "The group {relation} a different job ({}).\n",
                clean(&owner.to_string())
            ))?;
        }
    }
    unread_marks.map_or(Ok(()), |error| Err(error.into()))
}

/// For a job that reads MySQL.
fn log_position(source: &MySqlSource, args: &Args, zone: Zone) -> Result<(), Exit> {
    // A set of GTIDs has commas of its own.
    let joined = Move::parse(&args.to.join(","), None).filter(Move::is_gtids);
    let parse = |text: &String| {
        let time = match Target::parse(text.trim(), zone) {
            Some(Target::All(Position::Time(millis))) => Some(millis),
            _ => None,
        };
        Move::parse(text.trim(), time)
            .ok_or_else(|| ConfigError::new(format!("--to cannot be `{text}`")).help(LOG_FORMS))
    };
    let moves = joined.map_or_else(
        || args.to.iter().map(parse).collect(),
        |gtids| Ok(vec![gtids]),
    )?;
    let lines = source.offsets(&moves, args.take_over)?;
    lines
        .iter()
        .try_for_each(|line| print(&format!("{}\n", clean(line))))
}

impl Target {
    fn parse(text: &str, zone: Zone) -> Option<Self> {
        let one = |topic: Option<&str>, number: &str, offset: &str| {
            Some(Self::One {
                topic: topic.map(str::to_owned),
                number: number.parse().ok()?,
                offset: offset.parse().ok()?,
            })
        };
        if let Ok((time, offset)) = time::parse_timestamp(text) {
            let millis = offset.map_or(zone, Zone::Fixed).instant(time).millis();
            return Some(Self::All(Position::Time(millis.max(0))));
        }
        match text.split(':').collect::<Vec<_>>()[..] {
            [word] if word.eq_ignore_ascii_case("earliest") => Some(Self::All(Position::Earliest)),
            [word] if word.eq_ignore_ascii_case("latest") => Some(Self::All(Position::Latest)),
            // A shorter number may as well be an offset, or seconds.
            [millis] if millis.len() == 13 => Some(Self::All(Position::Time(
                millis.parse::<u64>().ok()? as i64,
            ))),
            [number, offset] => one(None, number, offset),
            [topic, number, offset] => one(Some(topic), number, offset),
            _ => None,
        }
    }

    fn plan_moves(&self, views: &mut [View]) -> Result<(), Exit> {
        let (topic, number, offset) = match self {
            Self::One {
                topic,
                number,
                offset,
            } => (topic, *number, *offset),
            Self::All(position) => {
                for view in views {
                    view.moves = view.group.at(position)?;
                }
                return Ok(());
            }
        };
        let mut found: Option<Partition> = None;
        for View {
            partition_offsets,
            moves,
            ..
        } in views
        {
            let is_meant = |at: &Partition| {
                at.number == number && topic.as_deref().is_none_or(|name| name == &*at.topic)
            };
            for (
                partition,
                PartitionOffsets {
                    earliest, latest, ..
                },
            ) in partition_offsets.iter().filter(|(at, _)| is_meant(at))
            {
                if let Some(other) = found
                    .replace(partition.clone())
                    .filter(|other| other != partition)
                {
                    let error = ConfigError::new(format!(
                        "partition {number} may be {other} or {partition}"
                    ));
                    return Err(error
                        .help(format!(
                            "name the topic, as in --to {}:{number}:{offset}",
                            other.topic
                        ))
                        .into());
                }
                if !(*earliest..=*latest).contains(&offset) {
                    let range = format!(
                        "{partition} can be moved to offsets {earliest} to {latest}, and not to {offset}"
                    );
                    return Err(ServiceError::Misconfigured(range).into());
                }
                moves.insert(partition.clone(), offset);
            }
        }
        let of_topic = topic
            .as_ref()
            .map_or(String::new(), |topic| format!(" of topic `{topic}`"));
        found.map(drop).ok_or_else(|| {
            ConfigError::new(format!("the job reads no partition {number}{of_topic}")).into()
        })
    }
}

impl View {
    /// As it stands after the moves.
    fn table(&self) -> String {
        let shown =
            |offset: Option<i64>| offset.map_or("-".to_owned(), |offset| offset.to_string());
        let headings = [
            "TOPIC",
            "PARTITION",
            "COMMITTED",
            "EARLIEST",
            "LATEST",
            "LAG",
        ];
        let mut headings = Vec::from(headings.map(str::to_owned));
        headings.extend(
            self.marks
                .0
                .keys()
                .map(|sink| format!("MARK({})", clean(sink))),
        );
        let columns = headings.len();
        let mut rows = vec![(headings, String::new())];

        let mut total_lag = None;
        for (partition, before) in &self.partition_offsets {
            let now = PartitionOffsets {
                committed: self.moves.get(partition).copied().or(before.committed),
                is_stale: before.is_stale && !self.moves.contains_key(partition),
                ..*before
            };
            let remark = match now.committed {
                _ if now.committed != before.committed => {
                    format!("was {}", shown(before.committed))
                }
                _ if now.is_stale => "of an earlier topic with this name".to_owned(),
                Some(next) if next < now.earliest => {
                    format!("{} deleted before they were read", now.earliest - next)
                }
                Some(next) if next > now.latest => "past the end".to_owned(),
                _ => String::new(),
            };
            total_lag = now
                .lag()
                .map(|lag| lag + total_lag.unwrap_or(0))
                .or(total_lag);
            let numbers = [
                Some(partition.number.into()),
                now.committed,
                Some(now.earliest),
                Some(now.latest),
                now.lag(),
            ];
            let mut cells = vec![partition.topic.to_string()];
            cells.extend(numbers.map(shown));
            let mut remarks = Vec::from_iter((!remark.is_empty()).then_some(remark));
            for (sink, marks) in &self.marks.0 {
                let old = marks.get(partition).copied();
                let new = self.moved_marks.0[sink].get(partition).copied();
                cells.push(shown(new));
                if new != old {
                    remarks.push(format!("the mark of {} was {}", clean(sink), shown(old)));
                }
            }
            rows.push((cells, remarks.join("; ")));
        }
        let name = clean(self.group.name());
        let mut text = match total_lag {
            Some(lag) => format!("group {name}: lag {lag}\n"),
            None if !self.marks.is_empty() => {
                format!("group {name}: no offsets, so it resumes at the marks\n")
            }
            None => format!("group {name}: no offsets, so scan.startup.mode applies\n"),
        };
        let width = |column: usize| rows.iter().map(|(cells, _)| cells[column].len()).max();
        let widths: Vec<_> = (0..columns).filter_map(width).collect();
        for (cells, remark) in &rows {
            let mut line = format!("{:1$}", cells[0], widths[0]);
            for (number, width) in cells.iter().zip(&widths).skip(1) {
                let _ = write!(line, "  {number:>width$}");
            }
            let _ = writeln!(text, "{}", format!("{line}  {remark}").trim_end());
        }
        text
    }
}
