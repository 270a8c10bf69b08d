use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

/// Returns the command line as it is shown. In `arguments`, `|` stands for the end of an argument.
fn shown(arguments: &str) -> String {
    command_line(&arguments.replace('|', "\0")).to_string()
}

#[test]
fn the_values_of_secret_options_are_masked_in_every_form() {
    for (arguments, expected) in [
        ("a|--api-key|S3CRET|--port|80", "a --api-key *** --port 80"),
        ("a|--hf_token=S3CRET|b", "a --hf_token=*** b"),
        ("a|--password|two words|b", "a --password *** b"),
        ("a|--password=two words,x=y|b", "a --password=*** b"),
        ("a|-apiKey|-S3CRET|--APIKey|S3CRET", "a -apiKey *** --APIKey ***"),
        ("a|--secret-key-base|S3CRET|--key2|S3CRET", "a --secret-key-base *** --key2 ***"),
        ("a|--db-pass|1234|--api-keys|S3,CRET", "a --db-pass *** --api-keys ***"),
        (
            "env|PGPASSWORD=S3CRET|a|+wandb.api_key=S3CRET",
            "env PGPASSWORD=*** a +wandb.api_key=***",
        ),
        ("jupyter|--ServerApp.token=S3CRET", "jupyter --ServerApp.token=***"),
        ("a|--model_args|name=x,token=S3CRET,dtype=y", "a --model_args name=x,token=***,dtype=y"),
        ("vllm|serve|m|--api-key|S3|CRET|-tp|2", "vllm serve m --api-key *** -tp 2"),
        ("sh|-c|HF_TOKEN=S3CRET a --api-key 'S3 CRET' b", "sh -c HF_TOKEN=*** a --api-key '***' b"),
        ("python|-c|login(token = \"S3CRET\"); go()", "python -c login(token = \"***\"); go()"),
        (r#"a|{"api_key": "S3\"CRET", "n": 1}"#, r#"a {"api_key": "***", "n": 1}"#),
        ("curl|-H|Authorization: Bearer S3CRET|b", "curl -H Authorization: Bearer *** b"),
        ("a|-H|X-Api-Key: S3CRET", "a -H X-Api-Key: ***"),
        ("curl|-H|Authorization: token S3CRET|b", "curl -H Authorization: token *** b"),
        ("a --header authorization: bearer S3CRET b", "a --header authorization: bearer *** b"),
        ("a|-H|Cookie: a=b; session=S3CRET|b", "a -H Cookie: *** b"),
        ("docker|-e|PASSWORD=two words|b", "docker -e PASSWORD=*** b"),
        ("a|--api-keys|S3|CRET|--port|80", "a --api-keys *** --port 80"),
        (r#"a|{"api_keys": ["S3", "CRET"], "n": 1}"#, r#"a {"api_keys": [***], "n": 1}"#),
        ("python|-c|environ['HF_TOKEN']='S3CRET'", "python -c environ['HF_TOKEN']='***'"),
        ("python|-c|run(['--api-key', 'S3CRET'])", "python -c run(['--api-key', '***'])"),
        ("sh|-c|a '--api-key' 'S3CRET' '-v'", "sh -c a '--api-key' '***' '-v'"),
        ("env|OPENAI_API_KEY_PROD=S3|SSHPASS=CRET", "env OPENAI_API_KEY_PROD=*** SSHPASS=***"),
        ("a|--key|-----BEGIN KEY----- S3CRET|b", "a --key *** b"),
        ("a|--token|123456|--hf-token|123456", "a --token *** --hf-token ***"),
        ("a title --api-key S3CRET --port 80", "a title --api-key *** --port 80"),
    ] {
        assert_eq!(shown(arguments), expected);
    }
}

#[test]
fn passwords_in_urls_and_well_known_tokens_are_masked_wherever_they_stand() {
    for (arguments, expected) in [
        ("a|postgres://ml:S3CRET@db:5432/runs", "a postgres://ml:***@db:5432/runs"),
        ("a|--cache=redis://:S3/C@RET@db/0", "a --cache=redis://:***@db/0"),
        ("a|smtp://ml@example.org:S3CRET@mail", "a smtp://ml@example.org:***@mail"),
        ("a|https://0123456789abcdef01234@git/a", "a https://***@git/a"),
        ("a|https://s3/m?X-Amz-Signature=S3CRET&v=1", "a https://s3/m?X-Amz-Signature=***&v=1"),
        (
            "a|root:S3CRET@tcp(db:3306)/x|--proxy=ml:S3@p",
            "a root:***@tcp(db:3306)/x --proxy=ml:***@p",
        ),
        ("curl|--user|ml:S3CRET|b", "curl --user ml:*** b"),
        ("a|https://api.telegram.org/bot1:S3/send", "a https://api.telegram.org/bot***"),
        ("ffmpeg|rtmp://live/app/S3CRET", "ffmpeg rtmp://live/app/***"),
        ("a|https://hooks.slack.com/services/T/B/S3", "a https://hooks.slack.com/services/***"),
    ] {
        assert_eq!(shown(arguments), expected);
    }
    for (prefix, _) in tokens::ALPHANUMERIC.iter().chain(tokens::WITH_SEPARATORS) {
        let token = format!("{prefix}{}", "aB3".repeat(11));
        assert_eq!(shown(&format!("a|{token}|-x={token}|f('{token}')")), "a *** -x=*** f('***')");
    }
}

#[test]
fn ordinary_arguments_stay() {
    for line in [
        "a --max-tokens 512 --max_new_tokens=64 --max-token 512 --tokenizer gpt2",
        "a --eos-token </s> --pad_token=[PAD] --input-key text --token-file /run/t --ssl-keyfile k",
        "a --use-auth-token --epochs 3 --use_auth_token True --bypass all",
        "ffmpeg -pass 2 -i rtmp://live/app",
        "a hf_transformers_baseline_run_2 sk-learn-baseline-experiment ray::Auth.run",
        "a --n-token 128 data.response_key=answer --no-auth m.gguf --monkey x chromakey=green",
        "a --api-key-file /run/k --password-store=basic hf_Qwen2ForCausalLM_v2_run /home/pat:/work",
        "a docker://ubuntu:22.04@sha256:ab ubuntu:22.04@sha256:ab --user 1000:1000",
        "a abfss://my-long-training-container@account/x",
        "a http://host:8000/model@main ssh://ml@host:22/x tcp://[::1]:29500",
    ] {
        assert_eq!((shown(line), shown(&line.replace(' ', "|"))), (line.into(), line.into()));
    }
}

#[test]
fn a_password_is_masked_before_a_long_line_is_cut() {
    let line = shown(&format!("{}|db://ml:S3CRET-S3CRET@db", "a".repeat(MAX_COMMAND - 20)));
    assert!(line.ends_with("db://ml:***@db"), "{line}");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_token_is_known_wherever_its_separators_fall(rest in "[a-z0-9_-]{4}[A-Z][A-Za-z0-9_-]{15}") {
        prop_assert_eq!(shown(&format!("a|glpat-{rest}|sk-{rest}")), "a *** ***");
    }

    #[test]
    fn no_character_in_a_value_lets_a_part_of_it_through(value in "[A-Z]{2}[ -{é]{0,12}") {
        for form in ["a|--api-key|VALUE|b", "a|--api-key=VALUE|b"] {
            let expected = form.replace("VALUE", MASK).replace('|', " ");
            prop_assert_eq!(shown(&form.replace("VALUE", &value)), expected);
        }
    }
}

#[test]
fn fuzz() {
    let seed = "vllm\0--api-key\0a\0b\0x=\\\"é\\\",token='a',b=c rtmp://u:p@h/a/b?sig=1 Bearer eyJ";
    crate::testing::fuzz_text(&[seed], |line| drop(command_line(line)));
}
