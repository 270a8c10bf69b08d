//! Finds the calls of gputop in a piece of shell. The shell itself is not run, as the examples also
//! install packages and start services.

use std::mem::take;

/// Returns the arguments of each call.
pub fn calls_of_gputop(script: &str) -> Vec<Vec<String>> {
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::new(), String::new());
    let mut letters = script.chars().chain(['\n']).peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '\'' | '"' => word.extend(letters.by_ref().take_while(|&it| it != letter)),
            '\\' => word.extend(letters.next().filter(|&it| it != '\n')),
            '#' if word.is_empty() => while letters.next_if(|&it| it != '\n').is_some() {},
            ' ' | '\n' | '|' | '&' | ';' | '(' | ')' | '>' => {
                words.extend(Some(take(&mut word)).filter(|word| !word.is_empty()));
                if letter != ' ' {
                    commands.push(take(&mut words));
                }
            }
            _ => word.push(letter),
        }
    }
    let arguments = |words: Vec<String>| {
        let mut words = words.into_iter().skip_while(|word| word == "sudo" || word.contains('='));
        (words.next()? == "gputop").then(|| words.collect())
    };
    commands.into_iter().filter_map(arguments).collect()
}

#[test]
fn calls_are_found_in_pipes_and_substitutions_and_not_in_comments() {
    let script = "a=$(gputop pick) && man gputop # gputop's\nsudo gputop --format '{a} | b' | jq";
    assert_eq!(calls_of_gputop(script), [&["pick"][..], &["--format", "{a} | b"]]);
}
