//! The arguments that name a job and its settings.

use std::io::IsTerminal;
use std::path::PathBuf;

use super::exit::{JOB_TEXT, LOGS_JSON};
use crate::job::{Job, daemon};
use crate::settings::{ConfigError, Layers, read_text};
use crate::telemetry;

const MAX_JOB_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct JobArgs {
    /// A Flink SQL script (.sql) or a pipeline (.yaml) [env: ENRICHD_JOB]
    job: Option<PathBuf>,
    /// Settings in TOML or YAML [env: ENRICHD_CONFIG]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A setting, as http.listen=127.0.0.1:9464 or table.side.lookup.cache-type=all
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// The value of ${NAME} in the job; by default it comes from the environment
    #[arg(short, long, value_name = "NAME=VALUE")]
    param: Vec<String>,
}

#[derive(clap::Args, Default)]
pub struct OutputArgs {
    /// How rows print
    #[arg(long, value_parser = ["table", "json"], ignore_case = true)]
    format: Option<String>,
    /// Append bad records to this file, and go on
    #[arg(long, value_name = "FILE")]
    dead_letter: Option<String>,
}

impl OutputArgs {
    pub fn apply(&self, layers: &mut Layers) {
        for (opt, value) in [
            (daemon::OUTPUT_FORMAT, &self.format),
            (daemon::DEAD_LETTER_FILE, &self.dead_letter),
        ] {
            value.iter().for_each(|value| layers.set(opt.name, value));
        }
    }
}

impl JobArgs {
    pub fn layers(&self) -> Result<Layers, ConfigError> {
        Layers::gather(
            or_variable(&self.config, "ENRICHD_CONFIG").as_deref(),
            &assignments("--set KEY=VALUE", &self.set)?,
        )
    }

    /// Reads the job, and starts the log as it says.
    pub fn load(&self, output: &OutputArgs) -> Result<Job, ConfigError> {
        let path = or_variable(&self.job, "ENRICHD_JOB");
        let path = path.ok_or_else(|| {
            ConfigError::new("no job is named")
                .help("name its file after the command, or in ENRICHD_JOB")
        })?;
        let text = read_text(&path, MAX_JOB_BYTES)?;
        let (_, text) = JOB_TEXT.get_or_init(|| (path.display().to_string(), text));
        let (mut layers, parameters) = (
            self.layers()?,
            assignments("--param NAME=VALUE", &self.param)?,
        );
        output.apply(&mut layers);
        let parameter = |name: &str| {
            let given = parameters
                .iter()
                .rfind(|(given, _)| given == name)
                .map(|(_, value)| value.clone());
            given.or_else(|| std::env::var(name).ok())
        };
        let is_yaml = path.extension().is_some_and(|end| {
            ["yaml", "yml"]
                .iter()
                .any(|yaml| end.eq_ignore_ascii_case(yaml))
        });
        let read = if is_yaml {
            Job::from_pipeline_file
        } else {
            Job::from_script
        };
        read(text, &layers, &parameter).inspect(start_log)
    }
}

pub fn start_log(job: &Job) {
    telemetry::start_log(job.daemon.logs_json, job.daemon.log_level);
    let on_terminal = std::io::stderr().is_terminal();
    if job.daemon.logs_values.unwrap_or(on_terminal) {
        telemetry::redact::show_values_in_log();
    }
    if job.daemon.logs_json {
        LOGS_JSON.get_or_init(|| ());
    }
}

fn or_variable(path: &Option<PathBuf>, variable: &str) -> Option<PathBuf> {
    path.clone().or_else(|| {
        std::env::var_os(variable)
            .filter(|path| !path.is_empty())
            .map(PathBuf::from)
    })
}

/// Split here and not by clap, whose error would repeat what may be a password.
pub fn assignments(
    usage: &str,
    arguments: &[String],
) -> Result<Vec<(String, String)>, ConfigError> {
    let split = |argument: &String| {
        argument
            .split_once('=')
            .map(|(name, value)| (name.trim().to_owned(), value.to_owned()))
    };
    arguments
        .iter()
        .map(|argument| {
            split(argument)
                .ok_or_else(|| ConfigError::new(format!("write {usage}: one has no `=`")))
        })
        .collect()
}
