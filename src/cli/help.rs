//! Adapts `-h` and `--help` of `shardc compile` to each kind of source.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, Args, Command, ValueEnum};

use super::args::Compile;
use crate::options::{Format, OptionGroup};
use crate::sources::{KindHelp, KindSpec};

/// Returns the subcommand `shardc compile NAME`.
pub(super) fn compile_command(kind: &KindSpec) -> Command {
    let KindHelp { about, inputs, examples, .. } = kind.help;
    let name = kind.options.name;
    Compile::augment_args(Command::new(name))
        .about(about)
        .long_about(format!("{about}\n\n{inputs}"))
        .override_usage(format!("shardc compile {name} <INPUT>... -o <OUT> [OPTIONS]"))
        .after_help(format!("Example:\n  {}\n\nRun with --help for all options.", examples[0]))
        .after_long_help(format!("Examples:\n  {}", examples.join("\n  ")))
        .mut_args(|arg| adapt_option(arg, kind))
}

fn adapt_option(mut arg: Arg, kind: &KindSpec) -> Arg {
    let id = arg.get_id().to_string();
    // Every kind parses every option, so that the library can explain why it refuses one. A
    // treebank allows only the default of `--oov`.
    if !kind.options.accepts_argument(&id) || id == "oov" && kind.options.has(OptionGroup::Treebank)
    {
        return arg.hide(true);
    }
    if let Some((_, help)) = kind.help.option_overrides.iter().find(|(field, _)| *field == id) {
        arg = arg.help(help).long_help(None);
    }
    if id == "tokenizer" && !kind.options.has(OptionGroup::Words) {
        arg = arg.value_name("FILE").hide_possible_values(true);
    }
    if id == "format" {
        // The other formats are parsed too, so that the library can name their kind.
        let formats = Format::value_variants().iter();
        let values = formats.filter_map(|&format| {
            Some(format.to_possible_value()?.hide(!kind.options.accepts_format(format)))
        });
        let parser = PossibleValuesParser::new(values);
        arg = arg.value_parser(parser.try_map(|name| Format::from_str(&name, false)));
    }
    if kind.help.common_options.contains(&&*id) {
        with_values_in_long_help(arg).help_heading(None)
    } else {
        let has_heading = arg.get_help_heading().is_some();
        arg.hide_short_help(has_heading)
    }
}

/// Lists an option's possible values only in `--help`. In `-h`, they would take too many lines.
fn with_values_in_long_help(arg: Arg) -> Arg {
    let values = arg.get_possible_values();
    if values.is_empty() || arg.is_hide_possible_values_set() || !arg.get_action().takes_values() {
        return arg;
    }
    let lines = values
        .iter()
        .filter(|v| !v.is_hide_set())
        .filter_map(|v| Some(format!("\n- {}: {}", v.get_name(), v.get_help()?)));
    let lines = String::from_iter(lines);
    let help = arg.get_long_help().or(arg.get_help()).cloned().unwrap_or_default();
    let arg = arg.hide_possible_values(true);
    if lines.is_empty() { arg } else { arg.long_help(format!("{help}\n\nPossible values:{lines}")) }
}
