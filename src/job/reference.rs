//! `docs/options.md`, made from the declarations.

use super::connectors::{CONNECTOR, LOOKUPS, PIPELINE_SINKS, PRIMARY_KEY, SINKS, SOURCES};
use super::{daemon, pipeline_file};
use crate::connector::Connector;
use crate::settings::{Kind, Opt, OptionSet};

pub fn option_reference() -> String {
    let mut page =
        "# Options\n\n`enrichd options` prints this page from the options' declarations. \
        [Configuration](configuration.md) says where they can be set.\n"
            .to_owned();
    page += &section("The daemon", daemon::OPTIONS);
    page += &section(
        "Every table",
        OptionSet {
            options: &[&[CONNECTOR, PRIMARY_KEY]],
            no_effect: &[],
        },
    );
    page += &sections("Source", SOURCES);
    page += &section(
        "Source: a pipeline file's, besides those",
        pipeline_file::OPTIONS,
    );
    page += &sections("Lookup", LOOKUPS);
    page += &sections("Sink", SINKS);
    for own in PIPELINE_SINKS {
        if SINKS.iter().all(|sink| sink.names != own.names) {
            page += &sections("A pipeline's sink", std::slice::from_ref(own));
        }
    }
    page
}

fn sections<C>(role: &str, connectors: &[Connector<C>]) -> String {
    connectors
        .iter()
        .map(|connector| {
            section(
                &format!("{role}: {}", code(connector.names.iter().copied())),
                connector.option_set,
            )
        })
        .collect()
}

fn section(title: &str, option_set: OptionSet) -> String {
    let (mut text, mut listed) = (format!("\n## {title}\n"), Vec::new());
    for opt in option_set.iter() {
        if listed.is_empty() {
            text += "\n| Option | Value | Default | Meaning |\n|---|---|---|---|\n";
        }
        if !listed.contains(&opt.name) {
            text += &format!(
                "| {} | {} | {} | {} |\n",
                code(opt.names()),
                value(opt),
                code(opt.default.into_iter()),
                opt.doc.replace('|', "\\|")
            );
            listed.push(opt.name);
        }
    }
    if !option_set.no_effect.is_empty() {
        text += &format!(
            "\nAccepted, with no effect: {}.\n",
            code(option_set.no_effect.iter().copied())
        );
    }
    text
}

fn value(opt: &Opt) -> String {
    match opt.kind {
        Kind::Choice(choices) => code(choices.iter().copied()),
        Kind::Flag => code(["true", "false"].into_iter()),
        other => format!("{other:?}").to_lowercase(),
    }
}

fn code<'a>(words: impl Iterator<Item = &'a str>) -> String {
    words
        .map(|word| format!("`{word}`"))
        .collect::<Vec<_>>()
        .join(", ")
}
