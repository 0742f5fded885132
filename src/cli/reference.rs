//! Generates `docs/commands.md` from the definitions of the commands, and checks that it is
//! current.

use clap::{Arg, Command, CommandFactory};

use super::args::Args;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
const MARKER: &str = "<!-- The rest is generated from the commands' definitions. To update it, \
     run scripts/update-docs -->\n";

/// Makes help text safe for a Markdown table: puts options and `<tokens>` in code spans.
fn cell(text: &str) -> String {
    let paragraphs = text.split("\n\n").filter(|text| !text.starts_with("Possible values"));
    let sentences =
        paragraphs.map(|text| text.trim_end_matches('.').replace(" [default", ". [default"));
    let text =
        Vec::from_iter(sentences).join(". ").replace("[default:", "Default:").replace(']', "");
    let words = text.split(' ').map(|word| {
        let code = word.trim_end_matches([',', '.', ';']);
        let is_code = code.starts_with("--") || code.contains(['<', '=', '_']);
        if is_code && !code.contains('`') {
            word.replacen(code, &format!("`{code}`"), 1)
        } else {
            word.into()
        }
    });
    Vec::from_iter(words).join(" ").replace('|', "\\|") + if text.ends_with('.') { "" } else { "." }
}

fn usage(arg: &Arg) -> String {
    let short =
        arg.get_short().filter(|_| arg.get_long().is_some()).map(|short| format!("-{short}, "));
    let usage = arg.to_string().replace("[=<BOOL>]", "").replace(['<', '>'], "");
    format!("`{}{}`", short.unwrap_or_default(), usage.replace('|', "\\|"))
}

fn description(arg: &Arg) -> String {
    let mut text = cell(&arg.get_long_help().or(arg.get_help()).unwrap().to_string());
    if let ([default], true) = (arg.get_default_values(), arg.get_action().takes_values()) {
        text += &format!(" Default: {}.", default.display());
    }
    for value in arg.get_possible_values().iter().filter(|value| value.get_name() != "FILE") {
        if let Some(help) = value.get_help() {
            text += &format!("<br>`{}`: {}", value.get_name(), cell(&help.to_string()));
        }
    }
    text
}

fn visible(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|arg| !arg.is_hide_set() && arg.get_id() != "help")
}

/// Lists each option of `compile` once, with the kinds that have it.
fn compile_section(compile: &Command) -> String {
    let kinds = Vec::from_iter(
        compile.get_subcommands().filter(|kind| !["toy", "help"].contains(&kind.get_name())),
    );
    let mut text = "```text\nshardc compile KIND INPUT... -o OUT [OPTIONS]\n```\n\n| kind | \
         purpose |\n|---|---|\n"
        .to_owned();
    for kind in &kinds {
        text += &format!(
            "| `{}` | {} |\n",
            kind.get_name(),
            cell(&kind.get_long_about().unwrap().to_string())
        );
    }
    // Each kind moves its common options out of their groups, so take the groups from the source.
    let all = <super::args::Compile as clap::Args>::augment_args(Command::new("all"));
    let mut group = "";
    for arg in all.get_arguments() {
        let heading = arg.get_help_heading().unwrap_or("General options");
        if std::mem::replace(&mut group, heading) != heading {
            text +=
                &format!("\n### {heading}\n\n| option | kinds | description |\n|---|---|---|\n");
        }
        let mut variants: Vec<(String, String, Vec<&str>)> = Vec::new();
        for kind in &kinds {
            let Some(own) = visible(kind).find(|own| own.get_id() == arg.get_id()) else {
                continue;
            };
            let is_overridden = own.get_help() != arg.get_help();
            let description = if is_overridden {
                cell(&own.get_help().unwrap().to_string())
            } else {
                description(own)
            };
            match variants.iter_mut().find(|variant| variant.1 == description) {
                Some(variant) => variant.2.push(kind.get_name()),
                None => variants.push((usage(own), description, vec![kind.get_name()])),
            }
        }
        for (usage, description, names) in variants {
            let names = if names.len() == kinds.len() { "all".into() } else { names.join(", ") };
            text += &format!("| {usage} | {names} | {description} |\n");
        }
    }
    text
}

fn generate() -> String {
    let mut root = Args::command();
    root.build();
    let mut text = String::new();
    for command in root.get_subcommands().filter(|command| command.get_name() != "help") {
        let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
        text += &format!("\n## {}\n\n{}\n\n", command.get_name(), cell(&about));
        if command.has_subcommands() {
            text += &compile_section(command);
            continue;
        }
        let usage_line = command.clone().render_usage().to_string().replace(['<', '>'], "");
        text += &format!("```text\n{}\n```\n", usage_line.trim_start_matches("Usage: "));
        let options = visible(command).filter(|arg| !arg.is_positional());
        let rows = String::from_iter(
            options.map(|arg| format!("| {} | {} |\n", usage(arg), description(arg))),
        );
        if !rows.is_empty() {
            text += &format!("\n| option | description |\n|---|---|\n{rows}");
        }
    }
    text
}

#[test]
fn the_command_reference_is_current() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (introduction, _) = page.split_once(MARKER).unwrap();
    let expected = format!("{introduction}{MARKER}{}", generate());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, &expected).unwrap();
    } else {
        assert!(page == expected, "docs/commands.md is out of date. Run scripts/update-docs");
    }
}
