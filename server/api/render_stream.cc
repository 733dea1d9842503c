#include "server/api/render_stream.h"

namespace inr {

absl::StatusOr<CheckedView> CheckView(const v1::View& view, const v1::Domain& domain) {
  if (!v1::View::Format_IsValid(view.format())) return Invalid("view.format: ", view.format(), " is not a format");
  INR_ASSIGN_OR_RETURN(const RenderPlan plan, PlanRender(view, domain));
  const PictureLayout layout{.width = plan.x.size,
                             .height = plan.y.size,
                             .domain = domain,
                             .format = view.format() == v1::View::FORMAT_UNSPECIFIED ? v1::View::RAW : view.format(),
                             .band_rows = plan.band_rows};
  INR_RETURN_IF_ERROR(CheckEncodable(layout));
  return CheckedView{plan, layout};
}

}  // namespace inr
