#include "client/cli/compare/html.h"

#include <iterator>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace inr::cli {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="script-src 'none'; object-src 'none'; base-uri 'none'">
<style>
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --ink: #1b2230; --soft: #626c7d; --rule: #e2e5eb;
        --link: #1f5fd0; --best: #e6f4ea; --bad: #b3261e; }
@media (prefers-color-scheme: dark) {
  :root { --page: #12151b; --card: #1b2029; --ink: #e6e9ef; --soft: #9aa4b5; --rule: #2e3542; --link: #86b3ff;
          --best: #1d3a2a; --bad: #ff9a92; }
}
* { box-sizing: border-box; }
body { margin: 0 auto; padding: 40px 24px; max-width: 1280px; background: var(--page); color: var(--ink);
       font: 15px/1.5 system-ui, sans-serif; }
h1 { margin: 0 0 4px; font-size: 28px; letter-spacing: -0.02em; }
h2 { margin: 0 0 12px; font-size: 18px; overflow-wrap: anywhere; }
a { color: var(--link); text-decoration: none; }
p { margin: 8px 0; }
section { margin-top: 20px; padding: 20px 24px; background: var(--card); border: 1px solid var(--rule);
          border-radius: 10px; }
.note, small, figcaption, dd { color: var(--soft); }
.note, figcaption, dl, .legend { font-size: 13px; }
.failure { color: var(--bad); overflow-wrap: anywhere; }
.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { padding: 7px 10px; border-bottom: 1px solid var(--rule); text-align: right; }
tbody th, small { white-space: nowrap; }
thead th { color: var(--soft); font-size: 12px; vertical-align: bottom; }
th:first-child { text-align: left; }
tbody th { font-weight: 500; }
td.best { background: var(--best); font-weight: 600; }
small { font-weight: 400; }
i { display: inline-block; width: 10px; height: 10px; margin-right: 6px; border-radius: 50%; }
.legend { display: flex; flex-wrap: wrap; gap: 2px 18px; }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 420px), 1fr)); gap: 24px; }
svg text { fill: var(--soft); font-size: 12px; }
svg line { stroke: var(--rule); }
svg polyline { fill: none; stroke-width: 1.75; stroke-linejoin: round; stroke-linecap: round; }
svg polyline:hover { stroke-width: 4; }
.plates { display: grid; grid-template-columns: repeat(auto-fit, minmax(180px, 1fr)); gap: 24px 12px; }
figure { display: flex; flex-direction: column; margin: 0; }
figcaption { flex: 1; }
figcaption b { display: block; color: var(--ink); font-size: 14px; overflow-wrap: anywhere; }
figure img { display: block; width: 100%; margin-top: 4px; border-radius: 4px; }
figure .gap { visibility: hidden; }
summary { margin-top: 16px; color: var(--link); cursor: pointer; }
details[open] summary { margin-bottom: 12px; }
dt { margin-top: 8px; font-weight: 600; }
dd { margin: 0 0 0 16px; font-family: ui-monospace, monospace; font-size: 12px; }
</style>
)";

}  // namespace

std::string Escaped(std::string_view text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string ColorOf(size_t variant) {
  constexpr std::string_view kColors[] = {"#2f6fde", "#ee7a16", "#1a9e6e", "#d6393f", "#8d5fd3",
                                          "#1cb0cf", "#e063b4", "#b5a300", "#94613c", "#7b8794"};
  if (variant < std::size(kColors)) return std::string(kColors[variant]);
  // Steps of the golden angle keep later hues apart.
  return absl::StrCat("hsl(", variant * 137 % 360, " 55% ", variant % 2 == 0 ? 36 : 68, "%)");
}

std::string Document(std::string_view title, std::string_view body) {
  return absl::StrCat(kHead, "<title>", Escaped(title), "</title>\n</head>\n<body>\n", body, "</body>\n</html>\n");
}

}  // namespace inr::cli
