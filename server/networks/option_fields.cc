#include "server/networks/option_fields.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <string>

#include "absl/log/absl_check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

#include "server/base/status.h"

namespace inr {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Numbers, switches and enumerations alike are handled as doubles, which hold every value that is in range exactly.
class OptionField {
 public:
  OptionField(Message& message, const FieldDescriptor& field) : message_(&message), field_(&field) {}

  std::string_view name() const { return field_->name(); }
  const v1::OptionSpec& spec() const { return field_->options().GetExtension(v1::spec); }
  bool is_set() const { return message_->GetReflection()->HasField(*message_, field_); }

  std::string text() const {
    if (is_switch()) return value() != 0 ? "true" : "false";
    const auto* choice = is_enum() ? field_->enum_type()->FindValueByNumber(static_cast<int>(value())) : nullptr;
    return choice != nullptr ? ChoiceName(choice->name()) : Number(value());
  }

  std::string allowed() const {
    if (is_switch()) return "true or false";
    if (!is_enum()) {
      return absl::StrCat(is_real() ? "a number" : "an integer", " from ", Number(spec().min()), " to ",
                          Number(spec().max()));
    }
    std::vector<std::string> names;
    for (int i = 1; i < field_->enum_type()->value_count(); ++i)
      names.push_back(ChoiceName(field_->enum_type()->value(i)->name()));
    return absl::StrCat("one of ", absl::StrJoin(names, ", "));
  }

  absl::Status Check() const { return Allows(value()) ? absl::OkStatus() : Refuse(text()); }

  absl::Status Parse(std::string_view text) const {
    double number = 0;
    if (is_enum()) {
      const auto* choice =
          field_->enum_type()->FindValueByName(absl::StrReplaceAll(absl::AsciiStrToUpper(text), {{"-", "_"}}));
      number = choice == nullptr ? 0 : choice->number();
    } else if (is_switch()) {
      bool on = false;
      if (!absl::SimpleAtob(text, &on)) return Refuse(Quoted(text));
      number = on ? 1 : 0;
    } else if (!absl::SimpleAtod(text, &number)) {
      return Refuse(Quoted(text));
    }
    if (!Allows(number)) return Refuse(Quoted(text));
    Set(number);
    return absl::OkStatus();
  }

  void Set(double number) const {
    const auto* reflection = message_->GetReflection();
    switch (field_->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        reflection->SetInt32(message_, field_, static_cast<int32_t>(number));
        break;
      case FieldDescriptor::CPPTYPE_INT64:
        reflection->SetInt64(message_, field_, static_cast<int64_t>(number));
        break;
      case FieldDescriptor::CPPTYPE_ENUM:
        reflection->SetEnumValue(message_, field_, static_cast<int>(number));
        break;
      case FieldDescriptor::CPPTYPE_BOOL:
        reflection->SetBool(message_, field_, number != 0);
        break;
      default:
        reflection->SetDouble(message_, field_, number);
    }
  }

  void SetNearest(double number) const { Set(is_switch() ? number : std::clamp(number, spec().min(), spec().max())); }

  double value() const {
    const auto* reflection = message_->GetReflection();
    switch (field_->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        return reflection->GetInt32(*message_, field_);
      case FieldDescriptor::CPPTYPE_INT64:
        return static_cast<double>(reflection->GetInt64(*message_, field_));
      case FieldDescriptor::CPPTYPE_ENUM:
        return reflection->GetEnumValue(*message_, field_);
      case FieldDescriptor::CPPTYPE_BOOL:
        return reflection->GetBool(*message_, field_) ? 1 : 0;
      default:
        return reflection->GetDouble(*message_, field_);
    }
  }

 private:
  static std::string Number(double number) {
    return number == std::floor(number) && std::abs(number) < 1e15 ? std::format("{:.0f}", number)
                                                                   : std::format("{}", number);
  }
  static std::string ChoiceName(std::string_view name) {
    return absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"_", "-"}});
  }

  bool is_enum() const { return field_->cpp_type() == FieldDescriptor::CPPTYPE_ENUM; }
  bool is_switch() const { return field_->cpp_type() == FieldDescriptor::CPPTYPE_BOOL; }
  bool is_real() const { return field_->cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE; }

  bool Allows(double number) const {
    if (is_switch()) return true;
    if (is_enum()) return number != 0 && field_->enum_type()->FindValueByNumber(static_cast<int>(number)) != nullptr;
    return number >= spec().min() && number <= spec().max() && (is_real() || number == std::floor(number));
  }

  absl::Status Refuse(std::string_view shown) const {
    return Invalid("option ", name(), " is ", shown, ", but must be ", allowed());
  }

  Message* message_;
  const FieldDescriptor* field_;
};

std::vector<OptionField> OptionFields(Message& message) {
  std::vector<OptionField> fields;
  const auto* reflection = message.GetReflection();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    if (field->options().HasExtension(v1::spec)) {
      fields.emplace_back(message, *field);
    } else if (field->message_type() != nullptr && !field->is_repeated() && reflection->HasField(message, field)) {
      std::ranges::copy(OptionFields(*reflection->MutableMessage(&message, field)), std::back_inserter(fields));
    }
  }
  return fields;
}

// Of an option that the code itself names.
const OptionField& Named(const std::vector<OptionField>& fields, std::string_view name) {
  const auto found = std::ranges::find(fields, name, &OptionField::name);
  ABSL_CHECK(found != fields.end()) << name;
  return *found;
}

absl::Status Check(v1::FitOptions options, bool complete) {
  for (const OptionField& field : OptionFields(options)) {
    if (field.is_set()) INR_RETURN_IF_ERROR(field.Check());
    if (complete && !field.is_set()) return Invalid("option ", field.name(), " is missing");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SetOption(v1::FitOptions& options, std::string_view name, std::string_view text) {
  const std::vector<OptionField> fields = OptionFields(options);
  const auto found = std::ranges::find(fields, absl::StrReplaceAll(name, {{"-", "_"}}), &OptionField::name);
  if (found != fields.end()) return found->Parse(text);
  const auto append_name = [](std::string* out, const OptionField& field) { absl::StrAppend(out, field.name()); };
  return Invalid(options.architecture(), " has no option ", Quoted(name), "; it has ",
                 absl::StrJoin(fields, ", ", append_name));
}

void DefaultOptions(v1::FitOptions& options, std::initializer_list<NamedValue> defaults) {
  const std::vector<OptionField> fields = OptionFields(options);
  for (const NamedValue& value : defaults) {
    const OptionField& field = Named(fields, value.name);
    if (field.is_set()) continue;
    if (value.choice.empty()) {
      field.SetNearest(value.number);
    } else {
      ABSL_CHECK_OK(field.Parse(value.choice));
    }
  }
}

double OptionValue(v1::FitOptions options, std::string_view name) { return Named(OptionFields(options), name).value(); }

absl::Status CheckOptionRanges(const v1::FitOptions& options) { return Check(options, /*complete=*/false); }

absl::Status CheckOptionsComplete(const v1::FitOptions& options) {
  if (options.network().kind_case() == v1::NetworkOptions::KIND_NOT_SET) return Invalid("the options name no network");
  if (!options.has_training()) return Invalid("the training options are missing");
  return Check(options, /*complete=*/true);
}

std::vector<v1::Option> DescribeOptions(const v1::FitOptions& options) {
  v1::FitOptions copy = options;
  std::vector<v1::Option> described;
  for (const OptionField& field : OptionFields(copy)) {
    v1::Option& option = described.emplace_back();
    option.set_name(field.name());
    option.set_description(field.spec().description());
    option.set_allowed(field.allowed());
    option.set_default_value(field.text());
  }
  return described;
}

}  // namespace inr
