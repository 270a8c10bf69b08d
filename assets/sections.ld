/* The kernel maps code 64 KiB at a time, so one function that runs brings in its neighbours.
   Code that a live view often does without is kept together here, a feature to a line. */
SECTIONS {
  .text.optional : {
    /* The first match wins. These run in any case, though they have the names of the features. */
    *(.text.*drop_in_place* .text.*raw_vec* .text.*backends..Backend*)
    *(.text.*backends*amd*)
    *(.text.*backends*intel*)
    *(.text.*backends*apple* .text.*backends*drm*)
    *(.text.*toml_* .text.*encoding_rs*)
    *(.text.*serde* .text.*model*wire*)
    *(.text.*ureq* .text.*4http* .text.*servers* .text.*model_file*)
    *(.text.*flate2* .text.*zlib_rs* .text.*sources*replay* .text.*sources*demo*)
    *(.text.*jiff*fmt* .text.*jiff*tz*)
    *(.text.*6output* .text.*..output..* .text.*5model6report*)
    *(.text.*commands*counters* .text.*cupti*)
    *(.text.*commands*doctor* .text.*commands*health* .text.*commands*pick* .text.*commands3run*)
    *(.text.*commands*report* .text.*commands*serve* .text.*commands*specs*)
    *(.text.*clap_complete* .text.*clap_mangen* .text.*help_template*)
    *(.text.*slice4sort6stable9quicksort* .text.*slice4sort6shared5pivot*)
    *(.text.*5gimli4read* .text.*backtrace_rs* .text.*miniz_oxide* .text.*fmt..Debug*)
  }
} INSERT AFTER .text;
